"""Streamed text, and a model's configuration files. test_torch_text.py compares with transformers."""

import anybf16
import numpy as np
import pytest
from anybf16.generate.config import GenerationSettings
from anybf16.generate.stream import TextStream
from anybf16.generate.text import Text
from small_tokenizers import byte_level, fill, metaspace, sentencepiece


def streamed(tokenizer, tokens, after=()):
    stream = TextStream(tokenizer, after)
    return [*map(stream, tokens), stream.finish()]


@pytest.mark.parametrize("make", [byte_level, sentencepiece, metaspace])
def test_the_pieces_add_up_to_the_decoded_whole(make):
    tokenizer, rng = make(), np.random.default_rng(0)
    words = ["a", " ", "  ", " to", "\n", "猫", "é", "🙂", "\ufffd", "<|turn|>", "<0x41>"]
    for _ in range(300):
        prompt, answer = (tokenizer.encode("".join(rng.choice(words, n))).ids for n in (2, 6))
        answer = [*answer[rng.choice([0, 2]) if make is not byte_level else 0 :], 9999]
        if rng.random() < 0.3 and make is not byte_level:
            answer.insert(0, tokenizer.token_to_id("<0x20>"))
        assert "".join(streamed(tokenizer, answer)) == tokenizer.decode(answer)
        continuation = "".join(streamed(tokenizer, answer, prompt))
        assert tokenizer.decode(prompt) + continuation == tokenizer.decode(prompt + answer)


def test_any_tokens_of_a_byte_level_tokenizer_stream_as_they_decode():
    tokenizer, rng = byte_level(), np.random.default_rng(0)
    partial = [t for t in range(tokenizer.get_vocab_size()) if "\ufffd" in tokenizer.decode([t])]
    pool = [*partial, *tokenizer.encode("猫 a é 🙂<s>").ids * 9]
    for tokens in rng.choice(pool, (500, 12)).tolist():
        assert "".join(streamed(tokenizer, tokens)) == tokenizer.decode(tokens)


def test_a_stray_byte_spoils_only_itself():
    tokenizer, rng = sentencepiece(), np.random.default_rng(0)
    parts = [b"a", b"\n", b"\xe7", b"\x8c", b"\xe7\x8c", b"\xff", "é".encode(), "猫".encode()]
    for choices in rng.integers(len(parts), size=(300, 6)):
        data = b"".join(parts[i] for i in choices)
        tokens = [tokenizer.token_to_id("a" if n == ord("a") else f"<0x{n:02X}>") for n in data]
        assert "".join(streamed(tokenizer, tokens)) == data.decode(errors="replace")


def test_a_character_comes_with_its_last_byte():
    tokenizer = sentencepiece()
    assert streamed(tokenizer, tokenizer.encode("a猫 b").ids) == ["", "a", "", "", "猫", " b", ""]


def test_end_tokens_come_from_every_configuration(tmp_path):
    files = {
        "tokenizer.json": sentencepiece(),
        "special_tokens_map.json": {"eos_token": {"content": "</s>"}},
        "config.json": {"eos_token_id": 5, "text_config": {"eos_token_id": [6, 7]}},
        "generation_config.json": {"eos_token_id": [8]},
        "genai_config.json": {"model": {"eos_token_id": 9}},
    }
    assert Text(fill(tmp_path, files)).stop_tokens == [2, 5, 6, 7, 8, 9]


YARN = {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 100}
LONGROPE = {"rope_type": "longrope", "original_max_position_embeddings": 25}


@pytest.mark.parametrize(
    ("files", "length"),
    [
        ({}, None),
        ({"config.json": {"n_positions": 100}}, 100),
        ({"config.json": {"max_position_embeddings": -1}}, None),
        ({"config.json": {"max_position_embeddings": 9, "text_config": {"max_position_embeddings": 100}}}, 100),
        ({"config.json": {"max_position_embeddings": 100, "rope_scaling": YARN}}, 400),
        ({"config.json": {"max_position_embeddings": 100, "rope_parameters": LONGROPE}}, 25),
        ({"genai_config.json": {"model": {"context_length": 100}}}, 100),
        ({"genai_config.json": {"model": {"type": "phi3", "context_length": 131072}}}, 4096),
    ],
)  # fmt: skip
def test_context_length(tmp_path, files, length):
    assert GenerationSettings.read(fill(tmp_path, files)).export_length == length


@pytest.mark.parametrize(
    "place",
    [
        lambda settings: {"generation_config.json": settings, "config.json": {"num_beams": 2}},
        lambda settings: {"config.json": settings},
        lambda settings: {"config.json": {"text_config": settings, "min_length": None}},
        lambda settings: {"genai_config.json": {"model": {"type": "llama"}, "search": settings}},
    ],
)
def test_a_setting_is_applied_or_refused_wherever_it_is_saved(tmp_path, place):
    harmless = {"num_beams": 1, "min_length": 0, "bad_words_ids": None, "top_k": 50}
    fill(tmp_path, place(harmless | {"repetition_penalty": 1.5}))
    assert GenerationSettings.read(tmp_path).repetition_penalty == 1.5
    with pytest.raises(anybf16.Error, match="min_length is 9, but that is not supported"):
        GenerationSettings.read(fill(tmp_path, place({"min_length": 9})))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": "{"}, "config.json is not JSON"),
        ({"config.json": [1]}, "not a JSON object"),
        ({"config.json": {"eos_token_id": ["2"]}}, "eos_token_id is .* numbers of tokens"),
        ({"config.json": {"text_config": 1}}, "text_config is 1, but must be of type dict"),
        ({"generation_config.json": {"repetition_penalty": "2"}}, "repetition_penalty is"),
        ({"generation_config.json": {"max_new_tokens": 0}}, "max_new_tokens is 0"),
        ({"tokenizer_config.json": {"bos_token": {}}}, "token .* is malformed"),
        ({"tokenizer_config.json": {"chat_template": [{"name": "default"}]}}, "must be a string"),
        ({"additional_chat_templates/rag.jinja": ""}, 'named "default"'),
        ({"chat_template.jinja": "{{ messages.__class__.__mro__ }}"}, "unsafe"),
        ({"chat_template.jinja": "{{ raise_exception('No.') }}"}, "template failed: No."),
        ({"chat_template.jinja": "{{ messages + 1 }}"}, "template failed"),
        ({"tokenizer_config.json": {"chat_template": "", "sanitize_control_tokens": True}}, "holds </s>"),
    ],
)  # fmt: skip
def test_errors_name_their_cause(tmp_path, files, message):
    fill(tmp_path, {"tokenizer.json": sentencepiece(), **files})
    with pytest.raises(anybf16.Error, match=message):
        Text(tmp_path).chat("a</s>")
        GenerationSettings.read(tmp_path)


def test_a_prompt_that_is_not_utf8_is_refused(tmp_path):
    text = Text(fill(tmp_path, {"tokenizer.json": sentencepiece()}))
    with pytest.raises(anybf16.Error, match=r"utf-8.* in position 3"):
        text.chat(b"caf\xe9".decode(errors="surrogateescape"))


def test_files_as_windows_saves_them(tmp_path):
    tokenizer = sentencepiece()
    files = {
        "tokenizer.json": tokenizer.to_str(pretty=True),
        "tokenizer_config.json": '{\n"bos_token": "<s>"}',
        "chat_template.jinja": "{{ bos_token }}é\n{{ messages[0].content }}\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, "utf-8-sig", newline="\r\n")
    assert Text(tmp_path).chat("a") == tokenizer.encode("é\na").ids
