"""The decoding loop. The expected values come from whole runs and from NumPy."""

import signal
import sys

import anybf16
import numpy as np
import onnx
import pytest
from support import (
    ROOT,
    assert_same_bits,
    output_of,
    parse,
    session,
)
from tiny_language_models import LLAMA, fixed_model, greedy, plain_run

QWEN = ROOT / "tests/models/qwen35_decode/model.onnx"
TOKENS = np.random.default_rng(0).integers(256, size=300).tolist()


@pytest.mark.parametrize("optimize", [True, False])
def test_any_division_of_a_text_gives_the_same_bits(optimize):
    model = session(LLAMA, optimize=optimize)
    expected, _ = plain_run(model, TOKENS)
    assert_same_bits(anybf16.Decoder(model).feed(TOKENS, all_logits=True), expected)
    assert_same_bits(anybf16.Decoder(model).feed(TOKENS), expected[-1:])
    decoder = anybf16.Decoder(model)
    rows = [decoder.feed([token]) for token in TOKENS[:140]]  # Outgrows the caches twice.
    rows.append(decoder.feed(TOKENS[140:], all_logits=True))
    assert_same_bits(np.concatenate(rows), expected)
    assert decoder.length == len(TOKENS)


@pytest.mark.parametrize(
    "spelling",
    ["{past_key_values}.{layer}.{kind}_state", "{past}_{kind}.{layer}", "{past}.{layer}.{kind}"],
)
def test_hybrid_model_under_each_spelling(spelling):
    original, caches, expected = session(QWEN), None, []
    for past, token in enumerate(TOKENS[:6]):
        logits, caches = plain_run(original, [token], past, caches)
        expected.append(logits)

    def respelled(name):
        if not name.endswith("_state") or not name.startswith(("past_key_values.", "present.")):
            return name
        time, layer, kind = name.removesuffix("_state").split(".")
        short = time.removesuffix("_key_values")
        return spelling.format(past_key_values=time, past=short, layer=layer, kind=kind)

    model = onnx.load(QWEN)
    for value in [*model.graph.input, *model.graph.output]:
        value.name = respelled(value.name)
    for node in model.graph.node:
        node.input[:] = map(respelled, list(node.input))
        node.output[:] = map(respelled, list(node.output))
    decoder = anybf16.Decoder(session(model))
    for _ in range(2):
        assert_same_bits(decoder.feed(TOKENS[:6], all_logits=True), np.concatenate(expected))
        decoder.reset()


def test_a_cache_that_is_joined_twice_keeps_both_results():
    model = parse("""g (int64[1,1] input_ids, float[1,1,n,1] "past.0.key") => (float[1,1,?] logits, float[1,1,?,1] "present.0.key") {
        token = Cast<to = 1>(input_ids)
        new = Unsqueeze(token, axes)
        negated = Neg(new)
        "present.0.key" = Concat<axis = 2>("past.0.key", new)
        other = Concat<axis = 2>("past.0.key", negated)
        both = Concat<axis = 2>("present.0.key", other)
        logits = Reshape(both, row)
    }""", axes=[0, 1], row=[1, 1, -1])  # fmt: skip
    decoder = anybf16.Decoder(session(model))
    assert decoder.feed([1, 2, 3]).tolist() == [[1, 2, 3, 1, 2, -3]]


def test_group_query_attention_with_lengths_from_the_mask():
    table = np.random.default_rng(1).standard_normal((256, 32), np.float32)
    model = parse("""g (int64[1,s] input_ids, int64[1,t] attention_mask, float[1,1,n,8] "past.0.key", float[1,1,n,8] "past.0.value")
        => (float[1,s,16] logits, float[1,1,t,8] "present.0.key", float[1,1,t,8] "present.0.value") {
        packed = Gather(table, input_ids)
        count = ReduceSum<keepdims = 0>(attention_mask, last)
        total = Cast<to = 6>(count)
        seqlens = Sub(total, one)
        logits, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
            packed, "", "", "past.0.key", "past.0.value", seqlens, total)
    }""", table=table, last=[1], one=np.int32(1))  # fmt: skip
    decoder = anybf16.Decoder(session(model))
    parts = [TOKENS[:7], *([token] for token in TOKENS[7:100]), TOKENS[100:]]
    logits = np.concatenate([decoder.feed(part, all_logits=True) for part in parts])

    *queries, keys, values = np.split(table[TOKENS].astype(np.float64), 4, axis=1)
    weights = [np.tril(np.exp(head @ keys.T / np.sqrt(8))) for head in queries]
    expected = np.hstack([w @ values / w.sum(1, keepdims=True) for w in weights])
    np.testing.assert_allclose(logits, expected, atol=1e-5)


def test_greedy_text_streams_stops_and_continues():
    model = session(LLAMA)
    expected = greedy(model, TOKENS[:5], 12)
    decoder, seen = anybf16.Decoder(model), []
    assert decoder.generate(TOKENS[:5], max_tokens=8, on_token=seen.append) == seen == expected[:8]
    assert decoder.generate(expected[8:9], max_tokens=3) == expected[9:]
    decoder.reset()
    assert decoder.generate(TOKENS[:5], on_token=lambda _: False) == expected[:1]
    decoder.reset()
    before = expected[: expected.index(expected[6])]
    assert decoder.generate(TOKENS[:5], stop_tokens=[expected[6]]) == before


def fixed_logits(logits):
    return anybf16.Decoder(session(fixed_model(logits)))


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [1, 5, 0, 3, 1]),
        ({"temperature": 0.5}, [1, 25, 0, 9, 1]),
        ({"temperature": 1, "top_p": 0.75}, [0, 5, 0, 3, 0]),
        ({"temperature": 1, "top_p": 1e-9}, [0, 1, 0, 0, 0]),
        ({"temperature": 1e-30}, [0, 1, 0, 0, 0]),
    ],
)
def test_draws_follow_the_distribution(options, weights):
    decoder, draws = fixed_logits([0, np.log(5), -np.inf, np.log(3), 0]), 2000
    counts = np.bincount(decoder.generate([0], max_tokens=draws, **options), minlength=5)
    p = np.divide(weights, sum(weights))
    assert (abs(counts - draws * p) <= 4 * np.sqrt(draws * p * (1 - p))).all()


def test_the_seed_decides_the_draws():
    a, b, c = (fixed_logits([0] * 9).generate([0], temperature=1, seed=s) for s in (1, 1, 2))
    assert a == b != c


def test_a_token_is_penalised_once_wherever_it_is_in_the_text():
    decoder = fixed_logits([8, 5, 3, -1])
    decoder.feed([0, 0, 0, 99])
    assert decoder.generate([3], max_tokens=3, repetition_penalty=2) == [1, 0, 0]
    assert fixed_logits([-2, -3]).generate([0], max_tokens=2, repetition_penalty=2) == [1, 0]


@pytest.mark.parametrize("temperature", [0, 1])
def test_suppressed_tokens_are_never_chosen(temperature):
    decoder = fixed_logits([9, 1, 9])
    assert set(decoder.generate([0], suppress_tokens=[0, 2, 99], temperature=temperature)) == {1}


def test_sampling_starts_no_thread_that_the_session_may_not_use(tmp_path):
    onnx.save(fixed_model(np.zeros(1 << 18)), tmp_path / "model.onnx")
    code = """
import anybf16, os, sys
decoder = anybf16.Decoder(anybf16.InferenceSession(sys.argv[1], threads=1))
before = os.listdir("/proc/self/task")
decoder.generate([0], max_tokens=2, temperature=1, repetition_penalty=2)
assert os.listdir("/proc/self/task") == before
"""
    output_of(sys.executable, "-c", code, tmp_path / "model.onnx")


def test_a_text_stops_at_the_context_length():
    model = session(LLAMA)
    decoder = anybf16.Decoder(model, context_length=9)
    with pytest.raises(anybf16.Error, match=r"10 tokens .* context length of 9"):
        decoder.generate(TOKENS[:10])
    assert decoder.generate(TOKENS[:5]) == greedy(model, TOKENS[:5], 4)
    with pytest.raises(anybf16.Error, match="context length"):
        decoder.feed([1])
    assert decoder.length == 9


def refuse_a_token(decoder):
    with pytest.raises(anybf16.Error, match="out of range"):
        decoder.feed([*TOKENS[: 260 if decoder.length > 9 else 2], 256])  # After a whole step.


def interrupt(decoder):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    tokens = [7] * 100_000
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        decoder.feed(tokens)
    signal.signal(signal.SIGALRM, previous)


def raise_in_the_callback(decoder):
    end = decoder.length + 5
    with pytest.raises(ZeroDivisionError):
        decoder.generate([1, 2], on_token=lambda _: 1 / (end - decoder.length))


def change_the_text_and_raise(decoder):
    with pytest.raises(ZeroDivisionError):
        decoder.generate([1], on_token=lambda _: (decoder.reset(), decoder.feed([9] * 30), 1 / 0))


@pytest.mark.parametrize(
    "fail", [refuse_a_token, interrupt, raise_in_the_callback, change_the_text_and_raise]
)
@pytest.mark.parametrize(("path", "length"), [(LLAMA, 20), (QWEN, 4)], ids=["keys", "recurrent"])
def test_a_call_that_fails_leaves_the_text_as_it_was(path, length, fail):
    decoder, untroubled = (anybf16.Decoder(model) for model in [session(path)] * 2)
    for each in (decoder, untroubled):
        each.generate(TOKENS[:length], max_tokens=2)
    fail(decoder)
    assert decoder.length == length + 2
    assert_same_bits(*(d.feed([5, 6], all_logits=True) for d in (decoder, untroubled)))


def test_a_failure_after_the_caches_grew_keeps_them_without_a_second_reading():
    """The cache notes the length of the step that brought each token."""
    model = parse("""g (int64[1,s] input_ids, float[1,1,n,1] "past.0.key") => (float[1,1,?] logits, float[1,1,?,1] "present.0.key") {
        shape = Shape(input_ids)
        length = Size(input_ids)
        real = Cast<to = 1>(length)
        lengths = Expand(real, shape)
        new = Reshape(lengths, column)
        "present.0.key" = Concat<axis = 2>("past.0.key", new)
        taken = Gather<axis = 3>("present.0.key", input_ids)
        sums = ReduceMax<keepdims = 0>(taken, last)
        logits = Reshape(sums, row)
    }""", column=[1, 1, -1, 1], row=[1, 1, -1], last=[3, 4])  # fmt: skip
    decoder = anybf16.Decoder(session(model))
    decoder.feed([0, 0])
    with pytest.raises(anybf16.Error, match="out of range"):
        decoder.feed([0, 0, 1])
    assert decoder.feed([0]).tolist() == [[2, 2, 1]]


def test_errors_name_their_cause():
    decoder = anybf16.Decoder(session(LLAMA))
    for work, message in [
        (lambda: decoder.feed([]), "no tokens"),
        (lambda: decoder.feed([-1]), "token -1 is negative"),
        (lambda: decoder.generate([1], temperature=np.nan), "temperature"),
        (lambda: decoder.generate([1], top_p=0), "top_p"),
        (lambda: decoder.generate([1], max_tokens=0), "max_tokens"),
        (lambda: decoder.generate([1], repetition_penalty=0), "repetition penalty"),
        (lambda: decoder.generate([1], suppress_tokens=[-1]), "suppressed token -1"),
        (lambda: anybf16.Decoder(session(LLAMA), context_length=0), "context length"),
        (lambda: fixed_logits([0, np.nan]).generate([0]), "token 1 the logit nan"),
        (lambda: anybf16.Decoder(session(LLAMA.parents[1] / "bert/model.onnx")), '"logits"'),
    ]:
        with pytest.raises(anybf16.Error, match=message):
            work()
    assert decoder.length == 0
