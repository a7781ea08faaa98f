"""Checkpoints as transformers saves them, read with no export, against transformers itself."""

import json
import os

import anybf16
import numpy as np
import pytest

torch = pytest.importorskip("torch")
tf = pytest.importorskip("transformers")
from random_checkpoints import (  # noqa: E402
    FAMILIES,
    assert_agrees,
    assert_within_twice,
    edit_config,
    our_logits,
    random_config,
    save_random,
    their_logits,
)

SEEDS = range(int(os.environ.get("ANYBF16_TEST_SEEDS", 3)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", FAMILIES)
def test_each_family(tmp_path, kind, seed):
    assert kind in anybf16.supported_architectures()
    saving = [{}, {"max_shard_size": "20KB"}, {"save_original_format": False}][seed % 3]
    assert_agrees(save_random(tmp_path, random_config(kind, seed), seed, **saving))


@pytest.mark.parametrize("kind", ["mistral", "gemma2", "gemma4_text"])
def test_steps_long_after_a_window_has_dropped_keys(tmp_path, kind):
    config = random_config(kind, sliding_window=40, num_kv_shared_layers=2)
    assert_agrees(save_random(tmp_path, config), length=900, steps=500)


SIZES = ["model_type", "vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads", "pad_token_id", "bos_token_id", "eos_token_id"]  # fmt: skip


@pytest.mark.parametrize("kind", FAMILIES)
def test_the_defaults_that_a_configuration_leaves_out(tmp_path, kind):
    sizes = dict(zip(SIZES, [kind, 96, 32, 48, 6, 2, 1, 0, 1, 2], strict=True))
    if kind == "gpt2":
        sizes = dict(model_type=kind, vocab_size=96, n_embd=24)
    sizes |= dict(vocab_size_per_layer_input=96, moe_intermediate_size=8, linear_num_key_heads=1, linear_num_value_heads=1)  # fmt: skip
    save_random(tmp_path, tf.AutoConfig.for_model(**sizes))
    (tmp_path / "config.json").write_text(json.dumps(sizes))
    assert_agrees(tmp_path, length=32, steps=12)


@pytest.mark.parametrize(
    ("whole", "vision"),
    [
        ("qwen3_5", dict(depth=1, hidden_size=16, intermediate_size=16, num_heads=2, out_hidden_size=16)),
        ("gemma3", dict(num_hidden_layers=1, hidden_size=16, intermediate_size=16, num_attention_heads=2, image_size=28, patch_size=14)),
        ("gemma4", dict(num_hidden_layers=1, hidden_size=16, intermediate_size=16, num_attention_heads=2, num_key_value_heads=2, head_dim=8)),
    ],
)  # fmt: skip
def test_the_text_model_of_one_with_a_vision_part(tmp_path, whole, vision):
    text = random_config(f"{whole}_text", tie_word_embeddings=True)
    config = tf.AutoConfig.for_model(whole, text_config=text, vision_config=vision, tie_word_embeddings=True)  # fmt: skip
    auto = tf.AutoModelForImageTextToText
    assert_agrees(save_random(tmp_path, config, auto=auto), auto=auto)


FACTORS = dict(
    short_factor=[1.0, 1.1, 1.3, 1.5, 2, 2, 2, 2], long_factor=[1.5, 3.0, 5, 7, 9, 9, 9, 9]
)
ORIGINAL = dict(original_max_position_embeddings=32)


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize(
    "rope",
    [
        dict(type="linear", factor=4.0),
        dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, **ORIGINAL),
        dict(type="yarn", factor=4.0, **ORIGINAL),
        dict(rope_type="yarn", factor=8.0, beta_fast=4.0, beta_slow=0.5, mscale=2.0, mscale_all_dim=0.5, truncate=False, **ORIGINAL),
        dict(rope_type="yarn", factor=8.0, attention_factor=0.7),
    ],
    ids=str,
)  # fmt: skip
def test_rotary_variants(tmp_path, rope, version):
    save_random(tmp_path, random_config("llama", head_dim=16))
    if version == 4:
        edit_config(tmp_path, drop=["rope_parameters"], rope_theta=300.0, rope_scaling=rope)
    else:
        edit_config(tmp_path, rope_parameters=rope | {"rope_theta": 300.0})
    assert_agrees(tmp_path)


@pytest.mark.parametrize(
    ("kind", "drop", "settings"),
    [
        ("gemma3_text", ["rope_parameters", "layer_types"], dict(rope_theta=500.0, rope_local_base_freq=20.0, rope_scaling=dict(rope_type="linear", factor=8.0), sliding_window_pattern=2)),
        ("gemma4_text", ["per_layer_config"], dict(global_head_dim=32, num_global_key_value_heads=1, attention_k_eq_v=True)),
        ("qwen2", ["rope_parameters", "layer_types"], dict(rope_theta=500.0, rope_scaling=None, use_sliding_window=True, sliding_window=5, max_window_layers=1)),
        ("lfm2", ["layer_types", "intermediate_size", "tie_word_embeddings"], dict(block_ff_dim=60, tie_embedding=False)),
    ],
)  # fmt: skip
def test_older_spellings_of_settings(tmp_path, kind, drop, settings):
    edit_config(save_random(tmp_path, random_config(kind, **settings)), drop, **settings)
    assert_agrees(tmp_path)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("llama", dict(max_position_embeddings=32, rope_scaling=dict(type="dynamic", factor=8.0))),
        ("llama", dict(rope_scaling=dict(type="longrope", **FACTORS, **ORIGINAL))),
        ("phi3", dict(rope_scaling=dict(type="su", **FACTORS), **ORIGINAL)),
    ],
)
def test_each_row_has_the_rotary_factors_of_its_own_length(tmp_path, kind, settings):
    sizes = dict(hidden_size=64, num_attention_heads=4, head_dim=16, partial_rotary_factor=1.0)
    edit_config(
        save_random(tmp_path, random_config(kind, **sizes)), ["rope_parameters"], **settings
    )
    tokens = np.random.default_rng(0).integers(90, size=48).tolist()
    ours = our_logits(tmp_path, tokens, steps=24)
    exact, theirs = their_logits(tmp_path, [tokens[: n + 1] for n in range(48)])
    for rows in (slice(16, 32), slice(32, 35), slice(35, None)):
        assert_within_twice(ours[rows], theirs[rows], exact[rows])


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_other_float_types_are_rounded_to_bf16(tmp_path, dtype):
    save_random(tmp_path / "bf16", random_config("llama"))
    model = tf.AutoModelForCausalLM.from_pretrained(tmp_path / "bf16", dtype=dtype)
    model.save_pretrained(tmp_path / "other")
    assert_agrees(tmp_path / "other")
