"""Checkpoints with random weights: each is refused, or answers as it does in transformers."""

import json
import sys

import anybf16
import pytest
import tokenizers
from anybf16.generate import __main__ as command
from anybf16.generate import files
from anybf16.generate.config import GenerationSettings

torch = pytest.importorskip("torch")
tf = pytest.importorskip("transformers")
from anybf16.generate import check, export  # noqa: E402

SIZES = dict(
    vocab_size=64,
    hidden_size=32,
    intermediate_size=32,
    num_hidden_layers=1,
    num_attention_heads=2,
    num_key_value_heads=1,
    max_position_embeddings=2048,
    pad_token_id=0,
    bos_token_id=1,
    eos_token_id=2,
    initializer_range=0.2,
)
PROMPT = [5, 9, 14, 9]


def random_model(kind, **options):
    torch.manual_seed(0)
    config = tf.AutoConfig.for_model(kind, **SIZES | options)
    return tf.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ANYBF16_CACHE_DIR", str(folder := tmp_path_factory.mktemp("cache")))
        yield folder / "models"


@pytest.fixture(scope="module")
def mistral(tmp_path_factory, cache):
    """Its window is longer than a Decoder's step. Token n is "wn"."""
    folder = tmp_path_factory.mktemp("mistral")
    random_model("mistral", sliding_window=400).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({f"w{n}": n for n in range(64)}, "w0"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    words.save(str(folder / "tokenizer.json"))
    return folder


def their_answer(folder, settings):
    (folder / "generation_config.json").write_text(json.dumps({"max_new_tokens": 12} | settings))
    tokens = export.load_checkpoint(folder).generate(torch.tensor([PROMPT]))
    return tokens[0, len(PROMPT) :].tolist()


@pytest.mark.parametrize(
    "settings",
    [
        {"repetition_penalty": 0.5},
        {"repetition_penalty": 3.0},
        {"suppress_tokens": list(range(32))},
        {"max_new_tokens": None, "max_length": 9},
    ],
)
def test_the_command_follows_the_settings(mistral, settings, monkeypatch, capsys):
    plain, expected = (their_answer(mistral, each) for each in ({}, settings))
    assert plain != expected
    prompt = " ".join(f"w{n}" for n in PROMPT)
    monkeypatch.setattr(sys, "argv", ["generate", str(mistral), prompt])
    assert command.main() == 0
    assert capsys.readouterr().out.split() == [f"w{n}" for n in expected]


@pytest.mark.parametrize(
    "settings",
    [
        {"bad_words_ids": [[3]]},
        {"begin_suppress_tokens": [3]},
        {"encoder_repetition_penalty": 2.0},
        {"forced_bos_token_id": 0},
        {"min_new_tokens": 1},
        {"no_repeat_ngram_size": 1},
        {"num_beams": 2},
        {"sequence_bias": [[[3], 1.0]]},
        {"stop_strings": "w3"},
        {"token_healing": True},
    ],
    ids=str,
)
def test_other_settings_are_refused_by_name(tmp_path, settings):
    tf.GenerationConfig(**settings).save_pretrained(tmp_path)
    with pytest.raises(anybf16.Error, match=f"{next(iter(settings))} is .* not supported"):
        GenerationSettings.read(tmp_path)


def test_the_defaults_of_transformers_are_accepted(tmp_path):
    defaults = tf.GenerationConfig._get_default_generation_params()
    (tmp_path / "config.json").write_text(json.dumps(defaults))
    settings = GenerationSettings.read(tmp_path)
    assert (settings.repetition_penalty, settings.max_tokens(100)) == (1, None)


def assert_refused(folder, cache, message):
    before = set(cache.glob("*"))
    with pytest.raises(anybf16.Error, match=message):
        files.exported(folder)
    assert set(cache.glob("*")) == before


LONGROPE = dict(rope_type="longrope", rope_theta=1e4, short_factor=[1.0] * 8, long_factor=[4.0] * 8)


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        # Its window is only in the mask, which the export does not read.
        ("qwen2_moe", dict(sliding_window=300, use_sliding_window=True, mlp_only_layers=[0]), "on the prompt of a text of 498 tokens"),
        # It counts positions from its own cache, which the export does not use.
        ("bart", dict(decoder_layers=1, encoder_layers=1, decoder_attention_heads=2, decoder_ffn_dim=32, num_key_value_heads=2, init_std=0.2), "on the cached steps"),
        ("phi3", dict(original_max_position_embeddings=512, rope_parameters=LONGROPE), "change after 512 tokens"),
        ("mamba", {}, "cannot export this mamba model"),
    ],
    ids=["window", "positions", "longrope", "mamba"],
)  # fmt: skip
def test_an_export_that_would_be_wrong_is_refused(tmp_path, cache, kind, options, message):
    random_model(kind, **options).save_pretrained(tmp_path)
    assert_refused(tmp_path, cache, message)


def test_the_check_leaves_the_model_as_it_was(mistral):
    model, path = export.load_checkpoint(mistral), files.exported(mistral)
    before = model.state_dict(keep_vars=True)
    check.check_export(model, path, [2])
    after = model.state_dict(keep_vars=True)
    assert after.keys() == before.keys()
    assert all(
        after[name] is before[name] and after[name].dtype == torch.bfloat16 for name in after
    )


def test_an_export_is_made_again_when_the_check_changes(mistral, monkeypatch):
    first = files.exported(mistral)
    monkeypatch.setattr(files, "_export", lambda _, target: target.touch())
    assert files.exported(mistral) == first
    monkeypatch.setattr(files, "_EXPORT_CODE", ["export.py"])
    assert files.exported(mistral) != first


def test_another_architecture_goes_through_the_export(tmp_path, cache):
    model = random_model("gpt_neox", num_key_value_heads=2)
    model.save_pretrained(tmp_path)
    expected = model.float().generate(torch.tensor([PROMPT]), max_new_tokens=3)[0, len(PROMPT) :]
    assert anybf16.LanguageModel(tmp_path).generate(PROMPT, 3).tokens == expected.tolist()


def test_missing_and_misshapen_weights_are_refused(tmp_path, cache):
    model = random_model("llama", tie_word_embeddings=False)
    model.model.save_pretrained(tmp_path)
    assert_refused(tmp_path, cache, "lacks weights: lm_head.weight")
    model.config.intermediate_size = 48
    model.save_pretrained(tmp_path)
    assert_refused(tmp_path, cache, "wrong shape: model.layers.0.mlp.down_proj.weight")
    weights = tmp_path / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-100])
    assert_refused(tmp_path, cache, "cannot load")
