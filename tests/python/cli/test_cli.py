"""The anybf16 tool."""

import json
import re
import shutil

import anybf16
import numpy as np
import onnx
import pytest
import safetensors.numpy
from support import (
    MODELS,
    assert_same_bits,
    cpu_settings,
    normal,
    parse,
    read_tensors,
    relative_error,
    tool,
    wide,
)

MODEL = MODELS / "resnet" / "model.onnx"
DATA = MODELS / "resnet" / "test_data_set_0"


def test_expect_prints_the_error_and_fails_past_the_tolerance(tmp_path):
    result = tool(
        "run",
        MODEL,
        "--inputs",
        DATA,
        "--expect",
        DATA,
        "--output",
        tmp_path / "new",
        "--threads",
        1,
        "--reproducible",
    )
    assert result.returncode == 0
    assert re.search(r"device  cpu: .*, 1 thread\n", result.stdout)
    error = relative_error(
        *(read_tensors(folder, "output")["logits"] for folder in (tmp_path / "new", DATA))
    )
    assert f"error {error:.3e}  ok" in result.stdout

    result = tool("run", MODEL, "--inputs", DATA, "--expect", DATA, "--tolerance", error / 2)
    assert result.returncode == 1
    assert "FAILED" in result.stdout


@pytest.mark.parametrize("change", [lambda y: y * np.nan, lambda y: y[:1], lambda y: y * 0])
def test_expect_fails_on_nan_on_another_shape_and_on_zeros(change, tmp_path):
    expected = change(read_tensors(DATA, "output")["logits"])
    onnx.save_tensor(onnx.numpy_helper.from_array(expected), tmp_path / "output_0.pb")
    assert tool("run", MODEL, "--inputs", DATA, "--expect", tmp_path).returncode == 1


def save_npy_version(version, path, x):
    with open(path, "wb") as file:
        np.lib.format.write_array(file, x, version=(version, 0))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", np.save),
        ("fortran.npy", lambda path, x: np.save(path, np.asfortranarray(x))),
        ("version 2.npy", lambda path, x: save_npy_version(2, path, x)),
        ("versión 3.npy", lambda path, x: save_npy_version(3, path, x)),
        ("f32.npy", lambda path, x: np.save(path, x.astype(np.float32))),
        ("big endian.npy", lambda path, x: np.save(path, wide(x).astype(">f8"))),
        (
            "one.safetensors",
            lambda path, x: safetensors.numpy.save_file({"any": x}, path, {"k": "v"}),
        ),
        ("two.safetensors", lambda path, x: safetensors.numpy.save_file({"a": x[0], "x": x}, path)),
        ("raw.pb", lambda path, x: onnx.save_tensor(onnx.numpy_helper.from_array(x), path)),
        (
            "typed.pb",
            lambda path, x: onnx.save_tensor(
                onnx.helper.make_tensor("", 16, x.shape, wide(x)), path
            ),
        ),
    ],
)
def test_input_files_are_read_as_their_tools_save_them(name, save, tmp_path):
    x = normal(np.random.default_rng(0), 3, 5, 90)
    onnx.save(
        parse("g (bfloat16[3, 5, n] x) => (bfloat16[3, 5, n] y) { y = Identity(x) }"),
        tmp_path / "model.onnx",
    )
    save(tmp_path / name, x)
    result = tool(
        "run", "--input", f"x={tmp_path / name}", tmp_path / "model.onnx", "--output", tmp_path
    )
    assert result.returncode == 0, result.stderr
    assert ("rounding it once" in result.stderr) == name.startswith(("f32", "big"))
    assert_same_bits(read_tensors(tmp_path, "output")["y"], x)


def test_explain_shows_kernels_views_and_fusion():
    model = MODELS / "llama"
    output = tool(
        "run", model / "model.onnx", "--inputs", model / "test_data_set_0", "--explain"
    ).stdout
    product = r"matmul\(%\d+, constant bfloat16\[64,64\] in panels, %\d+\) then add"
    assert re.search(
        rf"^MatMul\+Add .*\n +%\d+ = {product} .*\n +product\.tiled\.\w+.*: \w+", output, re.M
    )
    assert re.search(r"^Transpose .*\n.* = transpose\(.*\n +no kernel", output, re.M)
    assert re.search(
        r"^Sigmoid\+Mul\+Mul .*\n.* sigmoid, multiply, multiply .*\n +elementwise", output, re.M
    )
    # Each of the two layers has two norms, two rotary embeddings and one attention.
    for kind, count in [("norm", 5), ("spelled_rotate", 4), ("spelled_attention", 2)]:
        assert output.count(f" = {kind}(") == count


@pytest.mark.skipif(anybf16.get_num_threads() < 2, reason="one core")
def test_the_example_model_uses_threads():
    model = MODELS / "qwen35_prefill"
    output = tool(
        "run", model / "model.onnx", "--inputs", model / "test_data_set_0", "--explain"
    ).stdout
    assert re.search(r"product\.tiled\.\w+ on \d+ threads", output)


def test_profile_ranks_the_operators():
    output = tool("run", MODEL, "--inputs", DATA, "--profile").stdout
    assert re.search(r"operator\n +[\d.]+ +[\d.]+% +Conv\+BatchNormalization\S*\n", output)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "MODEL is required"),
        (["run", "absent.onnx"], '"absent.onnx": cannot open the file: No such file'),
        (["run", DATA], "folder with no config.json"),
        (["run", MODEL], 'input "pixel_values" is missing'),
        (["run", MODEL, "--inputs", MODEL], "is not a folder"),
        (["run", MODEL, "--input", "pixel_values"], "expected NAME=FILE"),
        (
            ["run", MODEL, "--input", f"pixel_values={MODEL}"],
            "must end in .pb, .npy, .npz or .safetensors",
        ),
        (
            ["run", MODEL, "--input", f"pixel_values={DATA}/output_0.pb"],
            "expected bfloat16[batch,3,32,32], got float32[2,32]",
        ),
        (["run", MODEL, "--inputs", DATA, "--expect", MODELS], 'output_0.pb": cannot open'),
        (["run", MODEL, "--inputs", DATA, "--output", MODEL], "cannot make the folder"),
        (["run", MODEL, "--device", "tpu"], 'no device "tpu"'),
        (["run", MODEL, "--threads", "0"], "at least 1"),
        (["verify", "--only", "sine"], 'no function or check "sine"'),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(arguments, message):
    result = tool(*arguments)
    assert result.returncode == 2
    assert message in result.stderr


@pytest.mark.parametrize("suffix", [".pb", ".npy", ".safetensors"])
def test_a_truncated_input_file_is_refused(suffix, tmp_path):
    (x,) = read_tensors(DATA, "input").values()
    shutil.copy(DATA / "input_0.pb", tmp_path / "x.pb")
    np.save(tmp_path / "x.npy", x)
    safetensors.numpy.save_file({"x": x}, tmp_path / "x.safetensors")
    whole = (tmp_path / f"x{suffix}").read_bytes()
    for length in (0, 5, 11, 40, len(whole) - 1):
        (tmp_path / f"cut{suffix}").write_bytes(whole[:length])
        result = tool("run", MODEL, "--input", f"pixel_values={tmp_path}/cut{suffix}")
        assert result.returncode == 2
        assert f"cut{suffix}" in result.stderr


def test_devices_agree_with_python_and_follow_the_environment():
    (listed, *_) = json.loads(tool("devices", "--json").stdout)
    (cpu, *_) = anybf16.devices()
    assert (listed["name"], listed["aspects"]) == ("cpu", cpu.aspects)
    assert "portable (of" in tool("devices", ANYBF16_CPU_TARGET="portable").stdout
    assert "native" not in tool("devices", ANYBF16_EMULATE="1").stdout
    refused = tool("devices", ANYBF16_CPU_TARGET="vax")
    assert refused.returncode == 2
    assert "this CPU can run only" in refused.stderr


@pytest.mark.parametrize(
    "setting", [s for s in cpu_settings() if "ANYBF16_CPU_TARGET" in s], ids=str
)
def test_verify_finds_no_mismatch(setting):
    result = tool("verify", "--json", **setting)
    report = json.loads(result.stdout)
    assert [check for check in report["results"] if check["mismatches"]] == []
    assert [check["function"] for check in report["results"]] == anybf16.check_names()
    assert (result.returncode, report["instruction_set"]) == (0, setting["ANYBF16_CPU_TARGET"])


def test_verify_prints_a_table_of_the_chosen_functions():
    rows = re.findall(
        r"^(\w+) +(\d+) +(\d+)$", tool("verify", "--only", "erf", "gelu").stdout, re.M
    )
    assert rows == [("erf", "65536", "0"), ("gelu", "65536", "0")]
