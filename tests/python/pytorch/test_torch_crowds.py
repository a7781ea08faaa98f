"""Batching, cached prefixes and speculation on the families that transformers can write."""

import anybf16
import numpy as np
import pytest
from crowds import assert_a_crowd_changes_no_answer
from support import DEVICE, assert_same_bits, session

pytest.importorskip("transformers")
from random_checkpoints import edit_config, random_config, save_random


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "kind", ["llama", "qwen3_5_text", "gemma3_text", "gemma4_text", "lfm2", "qwen3_moe"]
)
def test_a_crowd_changes_no_answer(tmp_path, kind, seed):
    save_random(tmp_path, random_config(kind, seed), seed)
    counts = assert_a_crowd_changes_no_answer(tmp_path, seed, longest=600)
    if seed != 1:  # That one has little memory, and guesses only where it pays.
        assert counts.reused_tokens > 0
        assert 0 < counts.right_guesses < counts.guessed_tokens
        assert counts.has_draft == (DEVICE == "cpu")


def test_nor_where_the_rotary_factors_change(tmp_path):
    save_random(
        tmp_path, random_config("llama", hidden_size=64, num_attention_heads=4, head_dim=16)
    )
    factors = dict(
        short_factor=[1.0] * 8, long_factor=[4.0] * 8, original_max_position_embeddings=32
    )
    edit_config(tmp_path, ["rope_parameters"], rope_scaling=dict(type="longrope", **factors))
    for seed in range(3):
        assert_a_crowd_changes_no_answer(tmp_path, seed, longest=30)


def test_recurrent_state_is_kept_where_texts_part(tmp_path):
    model = anybf16.LanguageModel(save_random(tmp_path, random_config("qwen3_5_text")), DEVICE)
    for n in (3, 4, 5):
        model.generate([7] * 100 + [n] * 900, 1)
    assert model.scheduler.counts.reused_tokens == 100


@pytest.mark.parametrize("kind", ["qwen3_5_text", "lfm2"])
def test_recurrent_state_rewinds(tmp_path, kind):
    model = session(save_random(tmp_path, random_config(kind)))
    text = np.random.default_rng(0).integers(90, size=600).tolist()
    decoder = anybf16.Decoder(model)
    decoder.feed(text)
    for length in (600, 602, 520, 511, 255, 10, 0):
        decoder.rewind(length)
        text = [*text[:length], 1, 2, 3]
        assert_same_bits(decoder.feed([1, 2, 3]), anybf16.Decoder(model).feed(text))
