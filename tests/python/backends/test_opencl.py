"""What is particular to devices with memory of their own. `make test-opencl` runs the rest of the
suite on them too."""

import os
import shutil
from pathlib import Path

import anybf16
import numpy as np
import pytest
from support import (
    BF16,
    MODELS,
    ROOT,
    assert_same_bits,
    assert_tests_pass,
    normal,
    parse,
    read_tensors,
    to_bf16,
    tool,
    wide,
)

DEVICE = os.environ.get("ANYBF16_TEST_DEVICE", "opencl:0")
RUNTIMES = {
    "intel": ROOT / ".conda/etc/OpenCL/vendors/intel-ocl-cpu.icd",
    "pocl": ROOT / ".conda-pocl/etc/OpenCL/vendors",
}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_every_model_passes_with_the_bits_of_the_cpu(runtime):
    assert_tests_pass(
        ["session/test_models.py", *["backends/test_steps.py"] * (runtime == "intel")],
        OCL_ICD_VENDORS=str(RUNTIMES[runtime]),
        ANYBF16_TEST_DEVICE="opencl:0",
    )


def test_a_device_that_flushes_subnormals_still_rounds_correctly():
    functions = [
        "add",
        "multiply",
        "divide",
        "fma",
        "sqrt",
        "exp",
        "less",
        "cast_bfloat16_to_float64",
        "cast_float64_to_bfloat16",
    ]
    result = tool(
        "verify",
        "--device",
        DEVICE,
        "--only",
        *functions,
        ANYBF16_OPENCL_OPTIONS="-cl-denorms-are-zero -DANYBF16_NO_F64",
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"0 mismatches in {len(functions)} checks" in result.stdout


def test_arrays_stay_on_the_device_until_they_are_asked_for():
    x = normal(np.random.default_rng(0), 3, 50)[:, ::-2]
    there = anybf16.to_device(x, DEVICE)
    assert (there.device, there.dtype, there.shape) == (DEVICE, BF16, x.shape)
    doubled = anybf16.add(there, x)
    assert isinstance(doubled, anybf16.DeviceArray)
    assert anybf16.multiply(doubled, 3, out=doubled) is doubled
    assert_same_bits(np.asarray(doubled), to_bf16(wide(x) * 6))
    assert_same_bits(anybf16.to_device(there, "cpu"), x)
    assert isinstance(anybf16.add(x, x, device=DEVICE), np.ndarray)
    with pytest.raises(anybf16.Error, match=f"an operand is on {DEVICE}, but the work is on cpu"):
        anybf16.exp(there, device="cpu")


def test_a_cache_can_stay_on_the_device_from_one_step_to_the_next():
    def decode(device):
        model = anybf16.InferenceSession(MODELS / "llama" / "model.onnx", device, reproducible=True)
        feeds = read_tensors(MODELS / "llama" / "test_data_set_1", "input")
        for _ in range(3):
            logits, *cache = model.run(None, feeds, keep_on_device=True)
            assert isinstance(cache[0], np.ndarray if device == "cpu" else anybf16.DeviceArray)
            feeds |= dict(zip(list(feeds)[3:], cache, strict=True))
            feeds["attention_mask"] = np.ones((1, cache[0].shape[2] + 1), np.int64)
        return np.asarray(logits)

    assert_same_bits(decode(DEVICE), decode("cpu"))


def test_binaries_are_cached_for_every_shape_and_rebuilt_if_damaged(tmp_path):
    def run(data):
        folder = MODELS / "resnet" / data
        result = tool(
            "run",
            folder.parent / "model.onnx",
            "--inputs",
            folder,
            "--expect",
            folder,
            "--device",
            DEVICE,
            ANYBF16_CACHE_DIR=str(tmp_path),
        )
        assert result.returncode == 0, result.stderr
        return {file: file.stat().st_mtime_ns for file in tmp_path.glob("*.bin")}

    # With the verdict on the device, only the model's own kernels are compiled.
    anybf16.to_device(np.ones(1, BF16), DEVICE)
    for verdict in Path(os.environ["ANYBF16_CACHE_DIR"]).glob("*.verdict"):
        shutil.copy(verdict, tmp_path)
    first = run("test_data_set_0")
    both = run("test_data_set_1")
    assert first.items() <= both.items()
    assert len(both) <= len(first) + 1  # The last product has a variant for its number of rows.
    assert run("test_data_set_0") == both

    cut, flipped, *intact = first
    cut.write_bytes(cut.read_bytes()[:1000])
    flipped.write_bytes(flipped.read_bytes()[:500] + b"damage" + flipped.read_bytes()[506:])
    after = run("test_data_set_0")
    assert cut.stat().st_size > 1000
    assert b"damage" not in flipped.read_bytes()
    assert all(after[file] == first[file] for file in intact)


def test_a_fault_on_the_device_is_an_error_and_the_next_run_is_sound():
    model = parse("g (int64[1] i) => (float[1] y) { y = Gather(w, i) }", w=np.float32([5, 6, 7]))
    session = anybf16.InferenceSession(model.SerializeToString(), DEVICE)
    with pytest.raises(anybf16.Error, match="index 3 is out of range for an axis of extent 3"):
        session.run(None, {"i": np.array([3])})
    assert session.run(None, {"i": np.array([-1])})[0] == 7


def test_running_out_of_memory_names_the_device():
    huge = np.broadcast_to(np.ones(1, BF16), (2**45,))
    with pytest.raises(anybf16.Error, match=f"device {DEVICE} .*out of memory"):
        anybf16.exp(huge, device=DEVICE)


@pytest.mark.skipif(not DEVICE.startswith("opencl"), reason="the options are OpenCL's")
def test_a_failed_build_names_the_device_and_gives_the_log():
    result = tool(
        "verify", "--device", DEVICE, "--only", "abs", ANYBF16_OPENCL_OPTIONS="-Dadvance="
    )
    assert result.returncode == 2
    assert f"device {DEVICE} (" in result.stderr
    assert "a kernel failed to build" in result.stderr


def test_without_a_driver_everything_else_works_and_says_why(tmp_path):
    listed = tool("devices", OCL_ICD_VENDORS=str(tmp_path))
    assert listed.returncode == 0
    assert "opencl: absent: no OpenCL driver is installed" in listed.stdout
    refused = tool("verify", "--device", "opencl:0", OCL_ICD_VENDORS=str(tmp_path))
    assert refused.returncode == 2
    assert "no OpenCL driver is installed" in refused.stderr


def test_the_first_fault_is_the_one_that_is_reported():
    model = parse("g (int64[30] i) => (y) { d = Gather(w, i) y = Div(i, d) }", w=np.arange(1, 31))
    with pytest.raises(anybf16.Error, match="index 99 is out of range"):
        anybf16.InferenceSession(model.SerializeToString(), DEVICE).run(
            None, {"i": np.full(30, 99)}
        )


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_after_a_fork_a_device_gives_an_error_and_does_not_hang():
    x = anybf16.to_device(np.ones(100, BF16), DEVICE)
    anybf16.exp(x)
    if (child := os.fork()) == 0:
        try:
            anybf16.exp(x)
        except anybf16.Error as error:
            os._exit(0 if "do not survive a fork" in str(error) else 1)
        os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert anybf16.negative(x).numpy()[0] == -1
