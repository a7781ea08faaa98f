"""Each runtime behind one interface. As a program: one's load, first result and peak memory."""

import importlib
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

type Feeds = dict[str, Any]
type Run = Callable[[Feeds], object]

# Importing OpenVINO's converter would send usage statistics, and its runtime does not need it.
sys.modules["openvino.tools.ovc"] = None


def widened(feeds: Feeds) -> Feeds:
    return {k: v.astype("float32") if v.dtype.name == "bfloat16" else v for k, v in feeds.items()}


def anybf16_run(path: Path, threads: int) -> Run:
    session = importlib.import_module("anybf16").InferenceSession(path, threads=threads)
    return lambda feeds: session.run(None, feeds)


def onnxruntime_run(path: Path, threads: int) -> Run:
    onnxruntime = importlib.import_module("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: session.run(None, feeds)


def openvino_run(path: Path, threads: int) -> Run:
    """It narrows f32 to bf16 by itself if the CPU has bf16."""
    core = importlib.import_module("openvino").Core()
    request = core.compile_model(
        path, "CPU", {"INFERENCE_NUM_THREADS": threads}
    ).create_infer_request()
    return lambda feeds: request.infer(feeds, share_inputs=True, share_outputs=True)


def kilobytes(field: str) -> int:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0])


def main() -> None:
    """Prints the seconds to the first result, and the MB that the process grew by for it."""
    module, path, feeds_file, threads = sys.argv[1:]
    importlib.import_module(module)
    feeds = pickle.loads(Path(feeds_file).read_bytes())
    before, start = kilobytes("VmRSS"), time.perf_counter()
    globals()[f"{module}_run"](Path(path), int(threads))(feeds)
    print(time.perf_counter() - start, (kilobytes("VmHWM") - before) * 1024 / 1e6)


if __name__ == "__main__":
    main()
