"""The CUDA back end, on the stand-in in tests/cuda_stand_in."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from support import MODELS, ROOT, assert_tests_pass, output_of, tool
from tiny_checkpoints import save, tensors_of

STAND_IN = ROOT / "build/release/tests/cuda_stand_in"
LLAMA = MODELS / "llama/test_data_set_0"
RUN_LLAMA = ("run", LLAMA.parent / "model.onnx", "--inputs", LLAMA, "--expect", LLAMA)
FIRST_USE = ("verify", "--only", "abs")


def settings(cards, **others):
    """The others are CUDA_STAND_IN_ variables, in lower case."""
    return {
        "LD_LIBRARY_PATH": str(STAND_IN),
        "OCL_ICD_VENDORS": "/nonexistent",
        "CUDA_STAND_IN": cards,
        **{f"CUDA_STAND_IN_{name.upper()}": str(value) for name, value in others.items()},
    }


class Machine:
    """Runs the tool with a cache of its own, and keeps the stand-in's log of the last run."""

    def __init__(self, folder):
        self.cache = folder / "cache"
        self.cache.mkdir()
        self.log_file = folder / "log"

    def borrow_binaries(self):
        """Saves compiling them again. No verdict comes with them."""
        for binary in (ROOT / os.environ["ANYBF16_CACHE_DIR"]).glob("*.bin"):
            (self.cache / binary.name).symlink_to(binary)

    def tool(self, *arguments, cards="sm_61", **others):
        self.log_file.write_text("")
        environment = settings(cards, log=self.log_file, **others)
        return tool(*arguments, ANYBF16_CACHE_DIR=str(self.cache), **environment)

    def use(self, *arguments, device="cuda:0", **others):
        return self.tool(*(arguments or FIRST_USE), "--device", device, **others)

    def logged(self, word):
        return [line for line in self.log_file.read_text().splitlines() if line.startswith(word)]


@pytest.fixture
def bare(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def machine(bare):
    bare.borrow_binaries()
    return bare


@pytest.mark.parametrize(("card", "tests"), [("sm_61", "models or primitive"), ("sm_90", "models")])
def test_the_tests_for_a_real_gpu_pass(card, tests):
    command = [sys.executable, "-m", "pytest", "-x", "-p", "no:cacheprovider", "tests/gpu"]
    output_of(*command, "-k", tests, ANYBF16_TEST_DEVICE="cuda:0", **settings(card))


@pytest.mark.parametrize(
    ("card", "names"), [("sm_75", ["matrix_units"]), ("sm_90", ["matrix_units", "steps"])]
)
def test_matrix_units_and_replayed_steps(card, names):
    files = [f"backends/test_{name}.py" for name in names]
    assert_tests_pass(files, ANYBF16_TEST_DEVICE="cuda:0", **settings(card))


def feed_tokens(folder, layers, **others):
    """Feeds a Llama four tokens in turn. Returns the last run, and the driver's calls for each."""
    one = tensors_of("mistral")
    tensors = {
        k.replace("layers.0", f"layers.{i}"): x for k, x in one.items() for i in range(layers)
    }
    save(folder, "llama", tensors, num_hidden_layers=layers)
    code = """if True:
        import anybf16, sys
        decoder = anybf16.Decoder(anybf16.InferenceSession(sys.argv[1], "cuda:0"))
        for token in range(4):
            with open(sys.argv[2], "a") as log:
                log.write("token\\n")
            decoder.feed([token])
        with open(sys.argv[2], "a") as log:
            log.write("token\\n")"""
    log = folder / "log"
    result = subprocess.run(
        [sys.executable, "-c", code, folder, log],
        env=os.environ | settings("sm_90", log=log) | others,
        capture_output=True,
        text=True,
    )
    steps = log.read_text().split("token\n")[1:-1]
    return result, [[line.split() for line in step.splitlines()] for step in steps]


def test_a_token_of_a_llama_is_one_graph_of_ten_launches_a_layer(tmp_path):
    layers = 12
    result, steps = feed_tokens(tmp_path, layers)
    assert result.returncode == 0, result.stderr
    for calls in steps[2:]:
        assert [call[0] for call in calls] == ["upload", "graph", *["download", "wait"] * 2]
        assert int(calls[1][1]) <= 10 * layers + 10


def test_a_kernel_that_overlaps_another_and_does_not_await_it_is_caught(tmp_path):
    result, steps = feed_tokens(tmp_path, 1, CUDA_STAND_IN_FAULT="no_await")
    assert len(steps) == 2
    assert "a race with an earlier kernel" in result.stderr


def test_the_host_cannot_touch_device_memory():
    code = """if True:
        from ctypes import *
        cuda, context, address = CDLL("libcuda.so.1"), c_void_p(), c_void_p()
        assert cuda.cuInit(0) == cuda.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
        assert cuda.cuMemAlloc_v2(byref(address), c_size_t(4)) == 201  # No context is current.
        assert cuda.cuCtxPushCurrent_v2(context) == cuda.cuMemAlloc_v2(byref(address), c_size_t(4)) == 0
        string_at(address, 4)"""
    result = subprocess.run([sys.executable, "-c", code], env=os.environ | settings("sm_61"))
    assert result.returncode == -signal.SIGSEGV


@pytest.mark.parametrize(
    ("fault", "kernel", "symptom"),
    [
        (
            "edit:#define GROUP_M=>#undef synchronize\n#define synchronize()\n#define GROUP_M",
            "product.tiled",
            "barrier is missing",
        ),
        (
            "edit:if (row >= rows) return;=>",
            "elementwise.generated|copy.generated",
            "illegal memory",
        ),
        ("edit:(in##i + at[i])=>(in##i + at[i] + 1)", "elementwise.generated", "misaligned"),
        ("edit:++turn) {=>) {", "scatter.turns", "timed out"),
        ("no_wait", "elementwise.generated", "36864 of 36864 elements wrong"),
        ("skip:softmax", "softmax.teams", "500 of 500 elements wrong"),
    ],
    ids=["no barrier", "past a buffer", "misaligned", "endless", "no wait", "not run"],
)
def test_a_planted_fault_gets_the_device_refused(fault, kernel, symptom, bare):
    if not fault.startswith("edit"):
        bare.borrow_binaries()
    result = bare.use(fault=fault)
    assert result.returncode == 2
    assert re.search(
        f"refused with the driver CUDA 13.0, NVRTC 12.9 .*kernel ({kernel})", result.stderr
    )
    assert symptom in result.stderr


def test_a_verdict_is_kept_until_the_driver_changes_or_the_device_is_checked(machine):
    assert machine.use(fault="skip:gather").returncode == 2

    assert "kernel gather.items got 90 of 90" in machine.use().stderr
    assert machine.logged("launch") == []
    listed = machine.tool("devices").stdout
    assert "cuda:0: absent: Stand-in for sm_61 is refused" in listed
    assert listed.count("cuda:0: ") == 1

    assert machine.use(driver="12.8").returncode == 0
    assert machine.logged("launch gather")
    assert machine.use(driver="12.8").returncode == 0
    assert not machine.logged("launch gather")

    checked = machine.tool("devices", "--check", "cuda:0")
    assert checked.returncode == 0
    assert re.search(r"tests +(\d+) of \1 give the CPU's bits\n +upload", checked.stdout)
    assert machine.use().returncode == 0


def test_check_reports_every_mismatch_and_exits_with_1(machine):
    result = machine.tool("devices", "--check", "--json", fault="skip:top_k")
    report = json.loads(result.stdout)
    assert (result.returncode, report["passed"], list(report["absent"])) == (1, False, ["opencl"])
    cpu, card = report["devices"]
    assert cpu["speeds"]
    assert card["refused"]
    failed = [test["name"] for test in card["tests"] if test["right"] != test["elements"]]
    assert sorted(failed) == [
        f"top-k of {dtype}" for dtype in ("bfloat16", "float32", "float64", "int64", "uint64")
    ]


def test_check_refuses_a_device_that_does_not_exist(bare):
    result = bare.tool("devices", "--check", "cuda:1")
    assert result.returncode == 2
    assert "the devices are: cpu, cuda:0" in result.stderr


def test_native_instructions_are_not_used_if_their_self_test_does_not_run(machine):
    result = machine.tool("devices", "--json", cards="sm_90", fault="skip:self_test")
    _, card = json.loads(result.stdout)
    assert card["aspects"]["bf16_conversion"] == card["aspects"]["bf16_arithmetic"] == "emulated"
    assert len(card["notes"]) == 2


@pytest.mark.parametrize(
    ("card", "driver", "compiled", "multiplied"),
    [
        ("sm_80", "12.2", "sm_80 by NVRTC 12", "cuBLASLt 12"),
        ("sm_80", "13.0", "sm_80 by NVRTC 13", "cuBLASLt 13"),
        ("sm_130", "14.0", "compute_121 by NVRTC 13", "cuBLASLt 13"),
    ],
)
def test_the_libraries_suit_the_card_and_the_driver(card, driver, compiled, multiplied, bare):
    _, listed = json.loads(bare.tool("devices", "--json", cards=card, driver=driver).stdout)
    assert listed["notes"] == []
    assert set(bare.logged("compile")) == {f"compile {compiled}"}
    assert set(bare.logged("multiply")) == {f"multiply by {multiplied}"}


@pytest.mark.parametrize(
    ("card", "driver", "cause"),
    [
        ("sm_50", "13.0", "the oldest that works is sm_52"),
        ("sm_61", "11.4", "install driver 525 or later"),
        ("sm_88", "12.2", "NVRTC 12.9 is newer than the driver"),
    ],
)
def test_a_card_that_cannot_work_is_absent_with_the_cause(card, driver, cause, bare):
    assert re.search(
        f"cuda.*absent: .*{cause}", bare.tool("devices", cards=card, driver=driver).stdout
    )


def test_only_the_card_that_is_asked_for_is_opened(machine):
    cards = "sm_35,sm_75:taken,sm_52,sm_61"
    assert machine.use(device="cuda:3", cards=cards).returncode == 0
    assert machine.logged("open") == ["open 3"]
    assert "busy or unavailable" in machine.use(device="cuda:1", cards=cards).stderr
    listed = json.loads(machine.tool("devices", "--json", cards=cards).stdout)
    assert [device["name"] for device in listed] == ["cpu", "cuda:2", "cuda:3"]


def test_products_fall_back_to_our_kernels_when_cublaslt_fails(machine):
    working = machine.use(*RUN_LLAMA, "--explain", cards="sm_90")
    assert working.returncode == 0
    assert len(machine.logged("multiply")) > 10

    # The self-test makes two products.
    failing = machine.use(*RUN_LLAMA, "--explain", cards="sm_90", fault="products:2")
    assert failing.returncode == 0
    assert len(machine.logged("multiply")) == 2
    assert failing.stdout.count("product.tiled") > working.stdout.count("product.tiled")


def test_long_work_is_cut_into_launches_that_are_handed_over_as_they_come(tmp_path):
    code = """if True:
        import anybf16, numpy
        anybf16.add(numpy.ones((2048, 1), "bfloat16"), numpy.ones(8192, "bfloat16"), device="cuda:0")"""
    output_of(sys.executable, "-c", code, **settings("sm_61", log=tmp_path / "log"))
    calls = (tmp_path / "log").read_text().rpartition("upload")[2]
    assert len(re.findall(r"launch in_runs .*\nflush", calls)) >= 3
    threads = [int(a) * int(b) for a, b in re.findall(r"launch in_runs (\d+) (\d+)", calls)]
    assert sum(threads) * 8 == 2048 * 8192
