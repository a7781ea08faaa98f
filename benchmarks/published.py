"""Published ONNX files in f32 and in 8 bits, and PyTorch's exports, beside ONNX Runtime."""

import argparse
import sys
import tempfile
from pathlib import Path

import anybf16
import numpy as np
import onnxruntime
from timing import ROOT, best_times, report, use_threads

sys.path.insert(0, str(ROOT / "tests" / "python"))
from published_files import EXPORTS, FILES

THREADS = 2


def compare(group: str, name: str, ours: Path, theirs: Path, feeds: dict[str, np.ndarray]) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    sessions = {
        "anybf16": anybf16.InferenceSession(ours),
        "ONNX Runtime": onnxruntime.InferenceSession(theirs, options),
    }
    works = {
        key: lambda session=session: session.run(None, feeds) for key, session in sessions.items()
    }
    times = best_times(works, seconds=1, rounds=4, pause=0.2)
    report(group, name, "ONNX Runtime", times["anybf16"], times["ONNX Runtime"])


def main() -> None:
    models = FILES | EXPORTS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(models))
    use_threads(THREADS)
    onnxruntime.set_default_logger_severity(3)
    for name in parser.parse_args().models:
        with tempfile.TemporaryDirectory() as folder:
            path, feeds = models[name](Path(folder))
            compare("published", name, path, path, feeds)
            if name == "MiniLM":
                anybf16.convert(path, converted := Path(folder, "bf16.onnx"), "bf16")
                has_dot = anybf16.devices()[0].aspects["bf16_dot"] == "native"
                compare(
                    "converted" if has_dot else "converted, no dot",
                    "MiniLM in bf16",
                    converted,
                    path,
                    feeds,
                )


if __name__ == "__main__":
    main()
