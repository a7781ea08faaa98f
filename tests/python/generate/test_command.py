"""python -m anybf16.generate. The expected tokens come from whole runs of the model."""

import json
import os
import subprocess
import sys

import anybf16
import onnx
import pytest
from support import DEVICE, session
from tiny_language_models import LLAMA, greedy, llama_folder


@pytest.fixture
def folder(tmp_path):
    return llama_folder(tmp_path)


def command(folder, *arguments, typed=""):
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
        input=typed,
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


@pytest.mark.parametrize("weights", ["int4", "int8"])
def test_command_quantises(folder, weights):
    expected = greedy(session(LLAMA, weights=weights), [5], 9)
    result = command(folder, "w5", f"--{weights}", "--raw", "--max-tokens", "9")
    assert result.stdout.split() == [f"w{n}" for n in expected]


def test_command_reads_standard_input(folder):
    expected = greedy(session(LLAMA), [1, 40, 41, 2, 3], 4)
    result = command(folder, "-", "--max-tokens=4", typed="w40\nw41")
    assert result.stdout.split() == [f"w{n}" for n in expected]


def test_command_chats(folder):
    first = greedy(session(LLAMA), [1, 9, 2, 40, 2, 3], 3)
    second = greedy(session(LLAMA), [1, 9, 2, 40, 2, *first, 2, 41, 2, 3], 3)
    result = command(folder, "--system", "w9", "--max-tokens=3", typed="w40\n\nw41\n")
    assert result.stdout.splitlines() == [" ".join(f"w{n}" for n in x) for x in (first, second)]


def test_command_reports_what_is_missing(folder):
    for name, message in [("tokenizer.json", "cannot read"), ("model.onnx", "has no model.onnx")]:
        (folder / name).unlink()
        result = command(folder, "w5")
        assert result.returncode == 2
        assert message in result.stderr
    assert "neither a folder" in command(folder / "absent", "w5").stderr
