"""LanguageModel. The expected values come from whole runs of the model, and from NumPy."""

import json
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import anybf16
import numpy as np
import onnx
import pytest
from anybf16.generate.stop import StopStrings
from support import DEVICE, parse, session, wide
from tiny_language_models import LLAMA, fixed_model, greedy, llama_folder, plain_run


@pytest.fixture
def model(tmp_path):
    return anybf16.LanguageModel(llama_folder(tmp_path), DEVICE, reproducible=True)


def with_fixed_logits(folder, logits):
    """It has no tokenizer."""
    onnx.save(fixed_model(logits), folder / "model.onnx")
    return anybf16.LanguageModel(folder)


def words(tokens):
    return " ".join(f"w{n}" for n in tokens)


def test_each_kind_of_prompt(model):
    expected = greedy(session(LLAMA), [1, 40, 2, 3], 6)
    for prompt in ("w40", [{"role": "user", "content": "w40"}], np.array([1, 40, 2, 3])):
        answer = model.generate(prompt, 6)
        assert (answer.tokens, answer.finish_reason, answer.logprobs) == (expected, "length", None)
        assert answer.text.strip() == words(expected)
        assert "".join(model.stream(prompt, 6)) == answer.text


def test_variables_reach_the_template(tmp_path):
    folder = llama_folder(tmp_path)
    (folder / "chat_template.jinja").write_text("w1 {{ 'w7' if enable_thinking else 'w8' }}")
    model = anybf16.LanguageModel(folder)
    assert model.stream("", template_variables={"enable_thinking": True}).answer.prompt_tokens == [
        1,
        7,
    ]
    assert model.stream("").answer.prompt_tokens == [1, 8]


def test_an_end_token_and_a_stop_string(tmp_path, model):
    tokens = greedy(session(LLAMA), [5], 8)
    text, stop = " " + words(tokens), words(tokens[3:5])[1:]
    answer = model.generate([5], 8, stop=["never", stop])
    assert (answer.text, answer.finish_reason) == (text[: text.index(stop)], "stop")
    assert model.generate([5], 8, stop=text[-2:] + "x").text == text

    (model.folder / "config.json").write_text(json.dumps({"eos_token_id": tokens[4]}))
    answer = anybf16.LanguageModel(model.folder).generate([5])
    assert (answer.tokens, answer.finish_reason) == (tokens[: tokens.index(tokens[4])], "stop")


def test_stop_strings_do_not_depend_on_how_the_text_is_cut_up():
    rng = np.random.default_rng(0)
    for _ in range(500):
        text, *strings = ("".join(rng.choice(list("abc"), n)) for n in (20, 3, 5))
        ends = (n for n in range(21) if text[:n].endswith(tuple(strings)))
        end = next(ends, None)
        cut = end and end - max(len(s) for s in strings if text[:end].endswith(s))
        stops, cuts = StopStrings(strings), [0, *sorted(rng.integers(20, size=5)), 20]
        pieces = [stops(text[a:b]) for a, b in pairwise(cuts)]
        assert "".join(pieces) + stops.finish() == text[:cut]


def test_log_probabilities_are_the_models_own(model):
    answer = model.generate([5, 6], 5, temperature=2, logprobs=3, repetition_penalty=1.5)
    logits = wide(plain_run(session(LLAMA), [5, 6, *answer.tokens[:-1]])[0][1:])
    expected = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    np.testing.assert_allclose(answer.logprobs, expected[range(5), answer.tokens], atol=1e-5)
    for top, row in zip(answer.top_logprobs, expected, strict=True):
        assert list(top) == np.argsort(-row, kind="stable")[:3].tolist()
        np.testing.assert_allclose(list(top.values()), row[list(top)], atol=1e-5)
    assert model.generate([5], 2, logprobs=0).top_logprobs == [{}, {}]


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"top_k": 2}, [0, 5, 0, 3, 0]),
        ({"top_k": 99}, [1, 5, 2, 3, 1]),
        ({"top_k": 3, "top_p": 0.75}, [0, 5, 0, 3, 0]),
        ({"min_p": 0.3}, [0, 5, 2, 3, 0]),
        ({"min_p": 1}, [0, 1, 0, 0, 0]),
    ],
)
def test_draws_follow_the_distribution(tmp_path, options, weights):
    model, draws = with_fixed_logits(tmp_path, np.log([1, 5, 2, 3, 1])), 2000
    counts = np.bincount(model.generate([0], draws, 1, **options).tokens, minlength=5)
    p = np.divide(weights, sum(weights))
    assert (abs(counts - draws * p) <= 4 * np.sqrt(draws * p * (1 - p))).all()


def test_presence_and_frequency_penalties_count_only_the_answer(tmp_path):
    model = with_fixed_logits(tmp_path, [5, 3.5, 0])
    assert model.generate([0, 0], 4, presence_penalty=2).tokens == [0, 1, 0, 0]
    assert model.generate([0, 0], 5, frequency_penalty=1).tokens == [0, 0, 1, 0, 1]


def test_a_conversation_is_read_only_from_where_it_is_new(tmp_path):
    """This model's answer is the number of tokens in its last step."""
    graph = """g (int64[1,s] input_ids, float[1,1,n,1] "past.0.key") => (float[1,1,9] logits, float[1,1,?,1] "present.0.key") {
        real = Cast<to = 1>(input_ids)
        new = Reshape(real, column)
        "present.0.key" = Concat<axis = 2>("past.0.key", new)
        length = Size(input_ids)
        logits = Gather<axis = 2>(identity, length)
    }"""
    model = parse(graph, column=[1, 1, -1, 1], identity=np.eye(9, dtype=np.float32)[None, None])
    onnx.save(model, tmp_path / "model.onnx")
    model = anybf16.LanguageModel(tmp_path)
    assert model.generate([7] * 5, 2).tokens == [5, 1]
    assert model.generate([7] * 5 + [5, 1, 8, 8], 1).tokens == [3]
    assert model.generate([7, 7, 0, 0, 0, 0], 1).tokens == [4]


def test_an_answer_does_not_depend_on_earlier_or_concurrent_ones(model):
    prompts = [[5, 6, 7], [5, 6], [5, 6, 7, 8], [9], [9]]
    expected = [greedy(session(LLAMA), prompt, 5) for prompt in prompts]
    unfinished = model.stream(prompts[0], 5)
    next(unfinished)
    assert [model.generate(prompt, 5).tokens for prompt in prompts] == expected
    with ThreadPoolExecutor(3) as pool:
        assert [a.tokens for a in pool.map(lambda p: model.generate(p, 5), prompts)] == expected
    list(unfinished)
    assert unfinished.answer.tokens == expected[0]


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "no tokens"),
        ([1, "a"], {}, "a prompt is a string"),
        ([256], {}, "out of range"),
        ([1], {"max_tokens": 0}, "max_tokens"),
        ([1], {"stop": ""}, "stop string"),
        ([1], {"seed": -1}, "seed"),
        ([1], {"top_k": -1}, "top_k"),
        ([1], {"min_p": 2}, "min_p"),
        ([1], {"logprobs": -1}, "logprobs"),
        ([1], {"presence_penalty": np.nan}, "penalty"),
    ],
)
def test_errors_name_their_cause(model, prompt, options, message):
    with pytest.raises(anybf16.Error, match=message):
        model.generate(prompt, **options)
    assert model.generate([5], 2).tokens == greedy(session(LLAMA), [5], 2)
