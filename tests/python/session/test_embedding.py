"""What a program that has anybf16 inside it can count on: its process, its memory and Ctrl-C."""

import ctypes
import ctypes.util
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import anybf16
import numpy as np
import onnx
import pytest
from support import MODELS, TOOL, assert_same_bits, normal, parse, read_tensors, session, tool

ENDLESS = """g (bool c) => (bool y) {
  y = Loop("", c, c) <body = step (int64 i, bool go, bool s) => (bool go, bool s) {}>
}"""
# A sanitizer keeps freed memory in quarantine, and does not follow a fork with threads.
unsanitized = pytest.mark.skipif("ASAN_OPTIONS" in os.environ, reason="under a sanitizer")


def run_llama():
    model = anybf16.InferenceSession(MODELS / "llama/model.onnx")
    feeds = read_tensors(MODELS / "llama/test_data_set_0", "input")
    return lambda: model.run(None, feeds)[0]


def endless_loop():
    model = session(parse(ENDLESS))
    return lambda: model.run(None, {"c": np.array(True)})


def long_product():
    """It would take minutes, and is one call of one kernel."""
    ones = np.broadcast_to(np.ones(4096, "bfloat16"), (1 << 20, 64, 4096))
    return lambda: anybf16.matmul(ones, ones[:, :8].swapaxes(1, 2))


def long_convolution():
    """The same, for windows that are gathered one element at a time."""
    ones = np.ones((1, 1, 3000, 3000), "bfloat16")
    return lambda: anybf16.conv2d(ones, ones[..., :500, :500], dilation=2)


@pytest.mark.parametrize("make_work", [endless_loop, long_product, long_convolution])
def test_ctrl_c_stops_long_work_and_the_library_stays_sound(make_work):
    work, llama = make_work(), run_llama()
    expected = llama()
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        work()
    assert_same_bits(llama(), expected)


def test_ctrl_c_stops_a_conversion_and_leaves_no_file(tmp_path):
    onnx.save(parse(ENDLESS), tmp_path / "model.onnx")
    onnx.save_tensor(onnx.numpy_helper.from_array(np.array(True)), tmp_path / "input_0.pb")
    command = [TOOL, "convert", "model.onnx", "out.onnx", "--to", "f16", "--calibrate", "."]
    with subprocess.Popen(command, cwd=tmp_path) as process:
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
    assert sorted(path.name for path in tmp_path.iterdir()) == ["input_0.pb", "model.onnx"]


@unsanitized
@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_child_works_after_a_fork_in_the_middle_of_a_run():
    x = normal(np.random.default_rng(0), 300, 300)
    llama = run_llama()
    expected = anybf16.matmul(x, x).tobytes(), llama().tobytes()
    stop = threading.Event()

    def keep_busy():
        while not stop.is_set():
            anybf16.matmul(x, x)

    (busy := threading.Thread(target=keep_busy)).start()
    statuses = []
    for _ in range(20):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            same = (anybf16.matmul(x, x).tobytes(), llama().tobytes()) == expected
            has_workers = len(os.listdir("/proc/self/task")) >= min(anybf16.get_num_threads(), 2)
            os._exit(0 if same and has_workers else 1)
        statuses.append(os.waitpid(child, 0)[1])
    stop.set()
    busy.join()
    assert statuses == [0] * 20


def test_a_daemon_thread_at_work_lets_the_process_exit():
    code = """
import anybf16, numpy, threading, time
x = numpy.ones((100, 100), "bfloat16")
def work():
    while True:
        anybf16.exp(anybf16.matmul(x, x))
threading.Thread(target=work, daemon=True).start()
time.sleep(0.1)
"""
    for _ in range(3):
        assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_decoder_at_work_answers_other_threads_and_refuses_its_own_signal_handler():
    model = parse("""g (int64[1, n] input_ids, float[1] past_x) => (logits, present_x) {
      logits = Loop("", "", past_x) <body = step (int64 i, bool go, float[1] s) => (bool go, float[1] s) {}>
      present_x = Identity(past_x)
    }""")
    decoder = anybf16.Decoder(session(model))
    lengths = []
    (reader := threading.Timer(0.2, lambda: lengths.append(decoder.length))).start()
    previous = signal.signal(signal.SIGUSR1, lambda *_: decoder.reset())
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGUSR1]).start()
    with pytest.raises(anybf16.Error, match="in the middle of a step"):
        decoder.feed([1])
    signal.signal(signal.SIGUSR1, previous)
    reader.join()
    assert lengths == [0]


def test_the_workers_sleep_when_there_is_no_work():
    anybf16.exp(np.ones(1 << 20, "bfloat16"))
    tasks = [
        p for p in Path("/proc/self/task").iterdir() if (p / "comm").read_text() == "anybf16\n"
    ]
    assert tasks or anybf16.get_num_threads() == 1

    def switches():
        """They stay the same only if no worker wakes."""
        lines = (line for task in tasks for line in (task / "status").read_text().splitlines())
        return [line for line in lines if line.startswith("State") or "ctxt_switches" in line]

    while any("running" in line for line in switches()):
        time.sleep(0.05)
    before = switches()
    time.sleep(0.3)
    assert switches() == before


def test_the_callers_rounding_mode_and_flags_neither_matter_nor_change():
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    upward = 0x800 if os.uname().machine == "x86_64" else 0x400000
    feeds = read_tensors(MODELS / "llama/test_data_set_0", "input")
    expected = run_llama()()
    libm.fesetround(upward)
    try:
        model = anybf16.InferenceSession(MODELS / "llama/model.onnx")
        libm.feclearexcept(-1)
        logits = model.run(None, feeds)[0]
        state = libm.fegetround(), libm.fetestexcept(-1)
    finally:
        libm.fesetround(0)
    assert state == (upward, 0)
    assert_same_bits(logits, expected)


@unsanitized
def test_ten_thousand_runs_with_changing_shapes_leave_memory_flat():
    code = f"""
import anybf16, numpy as np
model = anybf16.InferenceSession({str(MODELS / "bert/model.onnx")!r})
rng = np.random.default_rng(0)
for run in range(1, 10_001):
    ones = np.ones((rng.integers(1, 9), rng.integers(1, 33)), np.int64)
    model.run(None, {{info.name: ones for info in model.get_inputs()}})
    if run in (1000, 10_000):
        print(open("/proc/self/status").read().partition("VmRSS:")[2].split()[0])
"""
    early, late = map(int, subprocess.check_output([sys.executable, "-c", code]).split())
    assert late - early < 1024  # KiB.


@pytest.fixture
def small_limit():
    before = anybf16.get_memory_limit()
    anybf16.set_memory_limit(256 << 20)
    yield
    anybf16.set_memory_limit(before)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Expand(x, huge)",
        "parts = Expand(x, large) a = Neg(parts) b = Abs(a) c = Exp(b) y = Concat <axis = 0> (a, b, c)",
        'y = Resize(x, "", "", long)',
        """y = Loop("", "") <body = step (int64 i, bool go) => (bool go, int64 i) {}>""",
    ],
)
def test_work_past_the_memory_limit_is_refused(nodes, small_limit):
    model = parse(f"g (float[1] x) => (y) {{ {nodes} }}", huge=[2**50], large=[2**25], long=[2**30])
    with pytest.raises(anybf16.Error, match=r"out of memory.*the limit is 268435456"):
        session(model).run(None, {"x": np.ones(1, np.float32)})
    assert anybf16.negative(np.ones(2**25, np.float32))[0] == -1


def test_the_tool_takes_a_memory_limit():
    data = MODELS / "resnet/test_data_set_0"
    arguments = ["run", data.parent / "model.onnx", "--inputs", data, "--memory-limit"]
    assert tool(*arguments, "1GB").returncode == 0
    result = tool(*arguments, "1kB")
    assert (result.returncode, "the limit is 1000" in result.stderr) == (2, True)
