"""The decoding loop and its command. The expected values come from whole runs and from NumPy."""

import json
import os
import shutil
import signal
import subprocess
import sys

import anybf16
import numpy as np
import onnx
import pytest
import tokenizers
from anybf16.generate.quantize import quantize
from support import (
    BF16,
    DEVICE,
    ROOT,
    assert_same_bits,
    output_of,
    parse,
    relative_error,
    session,
    wide,
)

LLAMA = ROOT / "tests/models/llama/model.onnx"
QWEN = ROOT / "tests/models/qwen35_decode/model.onnx"
TOKENS = np.random.default_rng(0).integers(256, size=300).tolist()


def plain_run(model, tokens, past=0, caches=None):
    """One run with every input spelled out: the logits and the new caches."""
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, past + len(tokens)), np.int64),
        "position_ids": np.arange(past, past + len(tokens))[None],
    }
    for i, info in enumerate(model.get_inputs()[3:]):
        shape = [{"batch": 1, "past": 0}.get(n, n) for n in info.shape]
        dtype = BF16 if "bfloat16" in info.type else np.float32
        feeds[info.name] = caches[i] if caches else np.zeros(shape, dtype)
    logits, *caches = model.run(None, feeds)
    return logits[0], caches


def greedy(model, prompt, count):
    text = list(prompt)
    for _ in range(count):
        text.append(int(wide(plain_run(model, text)[0][-1]).argmax()))
    return text[len(prompt) :]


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


def fixed_model(logits):
    graph = """g (int64[1,1] input_ids, float[1] "past.0.conv") => (float[1,1,?] logits, float[1] "present.0.conv") {
        logits = Identity(fixed)
        "present.0.conv" = Identity("past.0.conv")
    }"""
    return parse(graph, fixed=np.float32([[logits]]))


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


@pytest.mark.parametrize("transposed", [False, True])
def test_int4_keeps_weights_that_have_sixteen_levels(tmp_path, transposed):
    rng = np.random.default_rng(0)
    levels = rng.integers(16, size=(5, 3, 32))
    levels[..., :2] = 0, 15
    steps = 2.0 ** rng.integers(-4, 0, size=(5, 3, 1))
    weights = ((levels - rng.integers(16, size=(5, 3, 1))) * steps).reshape(5, 96).astype(BF16)
    operand = "w = Transpose(stored)" if transposed else ""
    graph = f"g (bfloat16[96,96] x) => (bfloat16[96,5] y) {{ {operand} y = MatMul(x, w) }}"
    constants = {"stored": weights} if transposed else {"w": weights.T}
    onnx.save(
        parse(graph, **constants),
        tmp_path / "in.onnx",
        save_as_external_data=True,
        size_threshold=0,
    )
    quantize(tmp_path / "in.onnx", tmp_path / "out.onnx")
    (node,) = onnx.load(tmp_path / "out.onnx").graph.node
    assert node.op_type == "MatMulNBits"
    (y,) = session(tmp_path / "out.onnx").run(None, {"x": np.eye(96, dtype=BF16)})
    np.testing.assert_array_equal(wide(y), wide(weights.T))


@pytest.fixture
def folder(tmp_path):
    """The tiny Llama, whose token n is the word "wn"."""
    folder = tmp_path / "llama"
    folder.mkdir()
    shutil.copy(LLAMA, folder)
    tokenizer = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({f"w{n}": n for n in range(256)}, "w0")
    )
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{{ bos_token }} {% for m in messages %}{{ m.content }} w2 {% endfor %}{% if add_generation_prompt %}w3{% endif %}"
    config = {"bos_token": {"content": "w1"}, "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def command(folder, *arguments):
    return subprocess.run(
        [
            sys.executable,
            "-m",
            "anybf16.generate",
            folder,
            "--device",
            DEVICE,
            "--reproducible",
            *arguments,
        ],
        env=os.environ | {"ANYBF16_CACHE_DIR": str(folder.parent / "cache")},
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_command_applies_the_template_and_the_stop_token(folder):
    expected = greedy(session(LLAMA), [1, 9, 2, 40, 41, 2, 3], 8)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [expected[-1]]}))
    result = command(folder, "w40 w41", "--system", "w9")
    assert result.stdout.split() == [f"w{n}" for n in expected[: expected.index(expected[-1])]]
    assert "prompt: 7 tokens" in result.stderr
    assert "tokens/s" in result.stderr


def test_command_stops_at_the_context_length_and_refuses_a_longer_prompt(folder):
    (folder / "config.json").write_text('{"text_config": {"max_position_embeddings": 5}}')
    result = command(folder, "w5 w6", "--raw")
    # A continuation keeps the space before its first word.
    assert result.stdout == "".join(f" w{n}" for n in greedy(session(LLAMA), [5, 6], 3)) + "\n"
    assert "ended by the context length of 5" in result.stderr
    result = command(folder, "w5 " * 6, "--raw")
    assert result.returncode == 2
    assert "has 6 tokens, which leaves no room within the context length of 5" in result.stderr
    assert "answer: 2 tokens" in command(folder, "w5 " * 6, "--raw", "--context-length=8").stderr


def test_command_reads_a_folder_of_onnxruntime_genai(folder):
    first, second = greedy(session(LLAMA), [5], 2)
    (folder / "model.onnx").unlink()
    export = onnx.load(LLAMA)
    for cache in export.graph.input[3:]:
        axis = cache.type.tensor_type.shape.dim[3]
        head_size, axis.dim_param = axis.dim_value, "kv_cache_dim"
    onnx.save(export, folder / "decoder.onnx")
    with pytest.raises(anybf16.Error, match="must be given head_size"):
        anybf16.Decoder(session(export))
    model = {
        "decoder": {"filename": "decoder.onnx", "head_size": head_size},
        "eos_token_id": second,
    }
    (folder / "genai_config.json").write_text(json.dumps({"model": model}))
    assert command(folder, "w5", "--raw").stdout == f" w{first}\n"


def test_command_escapes_what_the_locale_cannot_show(folder, monkeypatch):
    (token,) = greedy(session(LLAMA), [5], 1)
    file = folder / "tokenizer.json"
    file.write_text(file.read_text().replace(f'"w{token}"', '"\\u732b"'))
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert command(folder, "w5", "--raw", "--max-tokens=1").stdout == " \\u732b\n"


def test_command_quantises_once(folder):
    first, second = (
        command(folder, "w5", "--int4", "--raw", "--max-tokens", "4") for _ in range(2)
    )
    assert len(first.stdout.split()) == 4, first.stderr
    assert first.stdout == second.stdout
    assert "Kept in" in first.stderr
    assert "Kept in" not in second.stderr
    (kept,) = (folder.parent / "cache/models").iterdir()
    narrow, full = (plain_run(session(f), TOKENS[:20])[0] for f in (kept / "model.onnx", LLAMA))
    assert 0 < relative_error(narrow, full) < 0.3


def test_command_reports_what_is_missing(folder):
    for name, message in [("tokenizer.json", "cannot read"), ("model.onnx", "has no model.onnx")]:
        (folder / name).unlink()
        result = command(folder, "w5")
        assert result.returncode == 2
        assert message in result.stderr
    assert "neither a folder" in command(folder / "absent", "w5").stderr
