"""Load to first result, and peak memory, each in a new process."""

import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import runtimes
from timing import report_against_best


def first_result(module: str, path: Path, feeds: runtimes.Feeds, threads: int) -> list[float]:
    """The seconds and the MB: the best of three, so that the files are in memory."""
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(feeds))
        command = [sys.executable, runtimes.__file__, module, path, file.name, str(threads)]
        outputs = [subprocess.check_output(command, text=True).split() for _ in range(3)]
    return np.array(outputs, float).min(axis=0).tolist()


def compare_starts(
    name: str, narrow: Path, wide: Path, feeds: runtimes.Feeds, wide_feeds: runtimes.Feeds
) -> None:
    costs = {
        "anybf16": first_result("anybf16", narrow, feeds, 2),
        "ONNX Runtime f32": first_result("onnxruntime", wide, wide_feeds, 2),
        "OpenVINO": first_result("openvino", wide, wide_feeds, 2),
    }
    report_against_best("load", f"{name}, to the first result", {k: v[0] for k, v in costs.items()})
    report_against_best("memory", f"{name}, peak memory", {k: v[1] for k, v in costs.items()}, "MB")
