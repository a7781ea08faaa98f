"""The device ANYBF16_TEST_DEVICE, tested with nothing but the wheel and pytest.

benchmarks/gpu.py runs these on a real GPU, and test_cuda.py runs some on the CUDA stand-in.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import anybf16
import ml_dtypes
import numpy as np
import pytest

DEVICE = os.environ.get("ANYBF16_TEST_DEVICE", "cpu")
MODELS = Path(__file__).parents[1] / "models"
TOOL = os.environ.get("ANYBF16_TEST_TOOL", Path(sys.executable).with_name("anybf16"))

pytestmark = pytest.mark.skipif(DEVICE == "cpu", reason="ANYBF16_TEST_DEVICE names no device")
each_data_set = pytest.mark.parametrize(
    "data", sorted(MODELS.glob("*/test_data_set_*")), ids=lambda p: str(p.relative_to(MODELS))
)


def output_of(*arguments):
    result = subprocess.run([TOOL, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_every_primitive_has_the_bits_of_the_cpu():
    (report,) = json.loads(output_of("devices", "--check", DEVICE, "--json"))["devices"]
    assert report["name"] == DEVICE
    assert len(report["tests"]) > 100
    assert all(test["right"] == test["elements"] > 0 for test in report["tests"])
    assert len(report["speeds"]) >= 7
    assert all(speed["rate"] > 0 for speed in report["speeds"])
    assert not [note for note in report["notes"] if "wrong results" in note]


def test_every_function_is_correctly_rounded():
    assert json.loads(output_of("verify", "--device", DEVICE, "--json"))["mismatches"] == 0


def run(data, device, *options):
    return output_of(
        "run", data.parent / "model.onnx", "--inputs", data, "--device", device, *options
    )


@each_data_set
def test_models_have_the_bits_of_the_cpu(data, tmp_path):
    def outputs_on(device):
        run(data, device, "--reproducible", "--output", tmp_path / device)
        return {file.name: file.read_bytes() for file in (tmp_path / device).iterdir()}

    assert outputs_on(DEVICE) == outputs_on("cpu") != {}


@each_data_set
def test_models_stay_near_their_references_on_matrix_units(data):
    (device,) = (known for known in anybf16.devices() if known.name == DEVICE)
    if device.aspects["bf16_matrix"] != "native":
        pytest.skip("the device has no matrix units for bf16")
    errors = json.loads((data.parent / "reference.json").read_text())["torch_bf16_relative_l2"]
    tolerance = max(2 * max(errors[data.name].values()), 4e-3)
    run(data, DEVICE, "--expect", data, "--tolerance", str(tolerance))


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        ("add", [(4099, 4096), (4096,)]),
        ("gelu", [(1 << 24,)]),
        ("matmul", [(1, 4096), (4096, 11008)]),
        ("matmul", [(2050, 4100), (4100, 2050)]),
        ("matmul", [(1 << 23,), (1 << 23,)]),
        ("softmax", [(64, 151936)]),
        ("softmax", [(1 << 23,)]),
        ("sum", [(1 << 24,)]),
        ("cumsum", [(1 << 21,)]),
        ("conv2d", [(2, 64, 112, 112), (64, 64, 3, 3)]),
    ],
    ids=str,
)
def test_large_arrays_have_the_bits_of_the_cpu(function, shapes):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(s, np.float32).astype(ml_dtypes.bfloat16) for s in shapes]
    actual, expected = (getattr(anybf16, function)(*arrays, device=d) for d in (DEVICE, "cpu"))
    np.testing.assert_array_equal(actual.view(np.uint16), expected.view(np.uint16))
