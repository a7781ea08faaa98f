"""A checkpoint's files, and what needs no transformers: windows, bits and refusals."""

import json

import anybf16
import numpy as np
import pytest
from support import BF16, assert_same_bits, relative_error, session
from tiny_checkpoints import MLPS, VOCABULARY, WIDTH, save, tensors_of

TOKENS = np.random.default_rng(0).integers(VOCABULARY, size=9000).tolist()


def logits_of(model, tokens=TOKENS[:20]):
    return anybf16.Decoder(model).feed(tokens, all_logits=True)


def run_whole(model, texts):
    feeds = {x.name: np.zeros((len(texts), 2, 0, 16), BF16) for x in model.get_inputs()[3:]}
    positions = np.indices(np.shape(texts))[1]
    feeds |= dict(input_ids=np.array(texts), position_ids=positions, num_logits_to_keep=np.array(0))
    return model.run(["logits"], feeds)[0]


@pytest.mark.parametrize("weights", ["bf16", "int8", "int4"])
@pytest.mark.parametrize("kind", MLPS)
def test_steps_batches_and_the_device_give_the_bits_of_a_prompt_on_the_cpu(tmp_path, kind, weights):
    save(tmp_path, kind, sliding_window=9)
    expected = run_whole(session(tmp_path, "cpu", weights=weights), [TOKENS[:420], TOKENS[1:421]])
    decoder = anybf16.Decoder(session(tmp_path, weights=weights))
    parts = [TOKENS[:262], *([token] for token in TOKENS[262:268]), TOKENS[268:420]]
    logits = np.concatenate([decoder.feed(part, all_logits=True) for part in parts])
    assert_same_bits(logits, expected[0])


@pytest.mark.parametrize("window", [300, 4100])
def test_dropping_keys_changes_no_bit_past_a_whole_run_of_the_softmax(tmp_path, window):
    model = session(save(tmp_path, sliding_window=window), "cpu")
    tokens = (TOKENS * 2)[: 8500 + 3 * window // 2]
    assert_same_bits(logits_of(model, tokens), run_whole(model, [tokens])[0])


@pytest.mark.parametrize("window", [None, 9])
def test_rewinding_gives_the_bits_of_the_shorter_text(tmp_path, window):
    model = session(save(tmp_path, sliding_window=window))
    decoder, text = anybf16.Decoder(model), TOKENS[:700]
    decoder.feed(text)
    for length in (700, 699, 512, 300, 0):
        decoder.rewind(length)
        assert decoder.length == length
        text = [*text[:length], 1, 2, 3]
        expected = run_whole(session(tmp_path, "cpu"), [text])[0, -3:]
        assert_same_bits(decoder.feed([1, 2, 3], all_logits=True), expected)
    for length in (-1, 4):
        with pytest.raises(anybf16.Error, match=f"cannot rewind a text of 3 tokens to {length}"):
            decoder.rewind(length)


def test_threads_that_share_the_keys_of_one_head_give_the_same_bits(tmp_path):
    model = session(save(tmp_path, sliding_window=None), "cpu")
    decoder = anybf16.Decoder(model)
    decoder.feed(TOKENS[:3069])
    parts = [TOKENS[3069:3070], TOKENS[3070:3075], TOKENS[3075:3076]]
    logits = np.concatenate([decoder.feed(part, all_logits=True) for part in parts])
    assert_same_bits(logits, run_whole(model, [TOKENS[:3076]])[0, 3069:])


def test_an_infinite_value_changes_no_earlier_row(tmp_path):
    tensors = tensors_of("mistral") | {
        "lm_head.weight": tensors_of("mistral")["model.embed_tokens.weight"]
    }
    tensors["model.embed_tokens.weight"][7] = np.inf
    model = session(save(tmp_path, tensors=tensors, tie_word_embeddings=False), "cpu")
    assert_same_bits(logits_of(model, [1, 2, 3, 7])[:3], logits_of(model, [1, 2, 3]))


def test_a_window_keeps_only_its_keys(tmp_path):
    windowed = anybf16.Decoder(session(save(tmp_path, sliding_window=9), "cpu"))
    whole = anybf16.Decoder(session(save(tmp_path, sliding_window=None), "cpu"))
    usual = anybf16.get_memory_limit()
    anybf16.set_memory_limit(3 << 20)
    try:
        windowed.feed(TOKENS * 4)
        with pytest.raises(anybf16.Error, match="out of memory"):
            whole.feed(TOKENS * 4)
    finally:
        anybf16.set_memory_limit(usual)


@pytest.mark.parametrize("kept", [0, 100, 995, 1000])
def test_a_new_text_may_start_before_the_keys_that_a_window_has_kept(tmp_path, kept):
    model = session(save(tmp_path, sliding_window=9))
    decoder = anybf16.Decoder(model)
    decoder.feed(TOKENS[:1000])
    decoder.set_text(TOKENS[:kept])
    assert_same_bits(decoder.feed([1]), logits_of(model, [*TOKENS[:kept], 1])[-1:])


def test_a_token_reads_only_its_own_experts(tmp_path):
    tensors = tensors_of("mixtral")
    expected = logits_of(session(save(tmp_path, "mixtral")), [5])
    unharmed = 0
    for expert in range(8):
        name = f"model.layers.0.block_sparse_moe.experts.{expert}.w2.weight"
        save(tmp_path, "mixtral", tensors | {name: np.full((WIDTH, WIDTH), np.nan, BF16)})
        unharmed += np.array_equal(logits_of(session(tmp_path), [5]), expected)
    assert unharmed == 6


def test_a_tied_output_matrix_may_be_saved_under_either_name_or_both(tmp_path):
    tensors = tensors_of("mistral")
    expected = logits_of(session(save(tmp_path)))
    tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].copy()
    assert_same_bits(logits_of(session(save(tmp_path, tensors=tensors))), expected)
    del tensors["model.embed_tokens.weight"]
    assert_same_bits(logits_of(session(save(tmp_path, tensors=tensors))), expected)


def test_a_loaded_checkpoint_needs_its_files_no_longer(tmp_path):
    model = session(save(tmp_path))
    expected = logits_of(model)
    (tmp_path / "model.safetensors").write_bytes(b"")
    assert_same_bits(logits_of(model), expected)


@pytest.mark.parametrize(("weights", "bound"), [("int8", 0.03), ("int4", 0.6)])
def test_experts_are_quantised_and_progress_is_told(tmp_path, weights, bound):
    told = []
    model = session(
        save(tmp_path, "mixtral"), weights=weights, on_progress=lambda *x: told.append(x)
    )
    assert 0 < relative_error(logits_of(model)[0], logits_of(session(tmp_path))[0]) < bound
    assert len(told) > 16 and told == sorted(told) and told[-1][0] == told[-1][1]


def test_ctrl_c_while_progress_is_told_stays_what_it_is(tmp_path):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        session(save(tmp_path), on_progress=interrupt)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(model_type="mamba"), '"model_type" is "mamba"'),
        (dict(quantization_config={"bits": 4}), '"quantization_config" is not supported'),
        (dict(is_causal=False), '"is_causal" is false'),
        (dict(hidden_act="xielu"), '"hidden_act" is "xielu"'),
        (dict(rope_scaling={"type": "mrope"}), '"type" is "mrope"'),
        (dict(rope_parameters={"llama_4_scaling_beta": 0.1}), '"llama_4_scaling_beta" is 0.1'),
        (dict(rope_scaling={"type": "linear"}), '"factor" is missing'),
        (dict(partial_rotary_factor=0.5), '"partial_rotary_factor" is 0.5'),
        (dict(layer_types=["chunked_attention"]), '"chunked_attention", which is not supported'),
        (dict(model_type="gemma2", use_bidirectional_attention=True), '"use_bidirectional_attention"'),
        (dict(num_hidden_layers=10**9), "at most 4096"),
        (dict(num_attention_heads=0), '"num_attention_heads" is 0'),
        (dict(num_key_value_heads=3), "must divide"),
        (dict(hidden_size="32"), '"hidden_size" .* wrong type'),
        (dict(intermediate_size=48), r"gate_proj.weight.* \[32,32\], but .* \[48,32\]"),
        (dict(num_hidden_layers=2), 'lacks the tensor "model.layers.1.'),
        (dict(tie_word_embeddings=False), 'lacks the tensor "lm_head.weight"'),
    ],
    ids=str,
)  # fmt: skip
def test_a_setting_is_refused_by_name(tmp_path, settings, message):
    with pytest.raises(anybf16.Error, match=message):
        session(save(tmp_path, **settings))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model.layers.0.self_attn.q_proj.bias", np.zeros(WIDTH, BF16)),
        ("score.weight", np.zeros((2, WIDTH), BF16)),
        ("model.norm.weight", np.zeros(WIDTH, np.int8)),
    ],
)
def test_a_tensor_is_refused_by_name(tmp_path, name, value):
    with pytest.raises(anybf16.Error, match=name):
        session(save(tmp_path, tensors=tensors_of("mistral") | {name: value}))


def test_broken_files_are_named(tmp_path):
    def assert_refused(message):
        with pytest.raises(anybf16.Error, match=message):
            session(tmp_path)

    assert_refused("no config.json")
    weights = save(tmp_path) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    assert_refused("model.safetensors: .*cut short")
    weights.unlink()
    for shard, message in [("a.safetensors", "a.safetensors: cannot open"), ("../a", "not in the")]:
        index = json.dumps({"weight_map": {"x": shard}})
        (tmp_path / "model.safetensors.index.json").write_text(index)
        assert_refused(message)
    (tmp_path / "config.json").write_text("[" * 100_000)
    assert_refused("config.json: .*not a JSON object")
