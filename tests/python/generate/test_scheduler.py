"""Many texts at once. The expected answers are those that each text gets alone, or from NumPy."""

import os
import shutil
import signal

import anybf16
import numpy as np
import pytest
from crowds import assert_a_crowd_changes_no_answer
from support import DEVICE, MODELS, session, wide
from tiny_checkpoints import VOCABULARY, save

LONG = np.random.default_rng(0).integers(VOCABULARY, size=700).tolist()


def load(folder, **options):
    return anybf16.LanguageModel(
        save(folder, sliding_window=None), DEVICE, reproducible=True, **options
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("window", "weights"), [(None, "bf16"), (9, "bf16"), (300, "int4")])
def test_a_crowd_changes_no_answer(tmp_path, window, weights, seed):
    assert_a_crowd_changes_no_answer(save(tmp_path, sliding_window=window), seed, 600, weights)


@pytest.mark.parametrize("name", ["llama", "llama_opset23", "qwen35_decode"])
def test_nor_on_an_export_whose_texts_take_turns(tmp_path, name):
    shutil.copy(MODELS / name / "model.onnx", tmp_path)
    counts = assert_a_crowd_changes_no_answer(tmp_path, 3, longest=20)
    assert (counts.guessed_tokens > 0) == name.startswith("llama")


def test_the_texts_of_a_batch_share_their_steps(tmp_path):
    model = load(tmp_path, speculate=False)
    answers = model.generate_batch([[n] for n in range(20)], 10)
    assert ([len(a.tokens) for a in answers], model.scheduler.counts.steps) == ([10] * 20, 10)
    assert model.generate_batch([]) == []
    with pytest.raises(anybf16.Error, match="a list of prompts"):
        model.generate_batch("text")


def test_a_common_start_is_read_once(tmp_path):
    model = load(tmp_path)
    model.generate_batch([[*LONG, n, n] for n in range(5)], 2)
    assert model.scheduler.counts.reused_tokens == 4 * len(LONG)


def test_a_long_prompt_does_not_hold_up_another_text(tmp_path):
    model = load(tmp_path, speculate=False)
    short, long = model.stream([1], 30), model.stream(LONG, 1)
    short.poll()
    model.scheduler.step()
    while not long.has_ended:
        long.poll()
        model.scheduler.step()
    short.poll()
    assert len(short.answer.tokens) >= 7


def test_a_stream_that_is_dropped_or_not_read_stops_costing(tmp_path):
    model = load(tmp_path, speculate=False)
    dropped, unread = model.stream([1], 5000), model.stream([2], 5000)
    dropped.poll()
    unread.poll()
    del dropped
    while model.scheduler.step():
        pass
    assert model.scheduler.counts.generated_tokens == 32


def test_a_bad_text_fails_alone(tmp_path):
    model = load(tmp_path)
    expected = model.generate([5], 8)
    bad = model.stream([VOCABULARY], 8)
    bad.poll()
    assert model.generate([5], 8) == expected
    with pytest.raises(anybf16.Error, match="out of range"):
        next(bad)


def test_right_guesses_save_steps(tmp_path):
    model = load(tmp_path, speculate="always")
    assert model.generate([5], 60) == load(tmp_path, speculate=False).generate([5], 60)
    assert model.scheduler.counts.steps < 30


@pytest.mark.skipif(DEVICE != "cpu", reason="only the CPU has a draft")
def test_the_draft_mostly_agrees_with_the_model(tmp_path):
    """With this penalty no token comes twice, so earlier text gives no guess."""
    model = load(tmp_path, speculate="always")
    for first in range(8):
        model.generate([first], 30, repetition_penalty=100, presence_penalty=100)
    counts = model.scheduler.counts
    assert counts.has_draft and counts.right_guesses > counts.generated_tokens / 2


def test_the_memory_of_the_caches_bounds_the_context(tmp_path):
    block = 256 * 2 * 2 * 32 * 2  # Tokens, keys and values, heads, a strip, and bytes.
    model = load(tmp_path, cache_memory=2 * block + 5)
    assert model.context_length == 512
    answers = model.generate_batch([LONG[n : n + 250] for n in range(3)], 1000)
    assert [(len(a.tokens), a.limit) for a in answers] == [(262, "the context length of 512")] * 3
    assert model.scheduler.counts.cache_bytes <= 2 * block
    with pytest.raises(anybf16.Error, match=f"need at least {block} bytes"):
        load(tmp_path, cache_memory=100)


def test_a_prompts_own_log_probabilities(tmp_path):
    answer = load(tmp_path).generate(LONG[:300], 0, logprobs=1, score_prompt=True)
    logits = wide(anybf16.Decoder(session(tmp_path)).feed(LONG[:299], all_logits=True))
    expected = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    np.testing.assert_allclose(answer.prompt_logprobs, expected[range(299), LONG[1:300]], atol=1e-5)
    assert [next(iter(top)) for top in answer.prompt_top_logprobs] == logits.argmax(1).tolist()
    assert (answer.tokens, answer.finish_reason) == ([], "length")


def test_a_constraint_sees_each_token_once_and_no_guess(tmp_path):
    model, seen = load(tmp_path, speculate="always"), []

    def only_the_next_number(token):
        seen.append(token)
        return (1 << (0 if token is None else (token + 1) % 5)).to_bytes(1)

    assert model.generate([9], 12, constraint=only_the_next_number).tokens == [
        n % 5 for n in range(12)
    ]
    assert seen == [None, *(n % 5 for n in range(11))]
    with pytest.raises(ZeroDivisionError):
        model.generate([9], constraint=lambda _: 1 / 0)
    with pytest.raises(anybf16.Error, match="in the middle of a step"):
        model.generate([9], constraint=lambda _: model.generate([1]))


def test_ctrl_c_ends_only_the_answer_that_it_interrupts(tmp_path):
    model = load(tmp_path, speculate="always")
    expected = model.generate([5], 40, 1)
    other = model.stream([5], 40, 1)
    other.poll()
    usual = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.generate(LONG * 180, 1)
    finally:
        signal.signal(signal.SIGALRM, usual)
    list(other)
    assert other.answer == expected


@pytest.mark.skipif(DEVICE != "cpu", reason="a driver does not survive a fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_is_forked_during_a_step_can_generate(tmp_path):
    model = load(tmp_path)
    expected, statuses = model.generate([5], 4), []

    def fork(_):
        if (child := os.fork()) == 0:
            os._exit(0 if model.generate([5], 4) == expected else 1)
        statuses.append(os.waitpid(child, 0)[1])
        return b"\xff"

    model.generate([1], 1, constraint=fork)
    assert statuses == [0]
