"""Every operator on random shapes and attributes, beside ONNX Runtime.

It looks for costs that outgrow the job. ONNX Runtime has no bf16, so its f32 is the rival of both
our f32 and our bf16.
"""

import argparse
import random
import sys

import anybf16
import ml_dtypes
import numpy as np
import onnxruntime
from timing import ROOT, best_times, report, use_threads

sys.path.insert(0, str(ROOT / "tests" / "python"))
from operator_cases import MAKERS, Case, draw_case

LEAST_ELEMENTS, MOST_ELEMENTS = 1 << 14, 1 << 21
# A quicker case is bound by the call, and is left out.
LEAST_SECONDS = 1e-4
# A case that seems this much slower is timed again, in case the machine was busy.
SUSPECT_RATIO = 2
REFUSALS = (
    onnxruntime.capi.onnxruntime_pybind11_state.Fail,
    onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument,
    onnxruntime.capi.onnxruntime_pybind11_state.InvalidGraph,
    onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented,
    onnxruntime.capi.onnxruntime_pybind11_state.RuntimeException,
)


def seconds_of(session: object, feeds: dict[str, np.ndarray], rounds: int) -> float:
    return best_times({"": lambda: session.run(None, feeds)}, 0.002 * rounds, rounds, pause=0)[""]


def time_all(case: Case, threads: int, rounds: int) -> tuple[dict[str, float], float]:
    """Ours for each type, and the rival's. Each session ends before the next, with its threads."""
    ours = {}
    for name, dtype in [("f32", np.float32), ("bf16", ml_dtypes.bfloat16)]:
        model, feeds = case.model(dtype)
        if name == "f32" or any(x.dtype == dtype for x in feeds.values()):
            ours[name] = seconds_of(anybf16.InferenceSession(model, threads=threads), feeds, rounds)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model, feeds = case.model()
    return ours, seconds_of(onnxruntime.InferenceSession(model, options), feeds, rounds)


def compare(case: Case, label: str, threads: int) -> None:
    try:
        ours, theirs = time_all(case, threads, 3)
    except REFUSALS:
        print("ONNX Runtime refuses", label, file=sys.stderr)
        return
    if max(ours.values()) > max(LEAST_SECONDS, SUSPECT_RATIO * theirs):
        again, theirs_again = time_all(case, threads, 8)
        ours = {name: min(ours[name], again[name]) for name in ours}
        theirs = min(theirs, theirs_again)
    for name, seconds in ours.items():
        if seconds > LEAST_SECONDS:
            work = f"{label}, {name}" + (f", {threads} threads" if threads > 1 else "")
            report("operators", work, "ONNX Runtime f32", seconds, theirs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operators", nargs="*", default=sorted(MAKERS))
    parser.add_argument("--cases", type=int, default=4, help="for each operator")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of the first")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="taken in turn")
    arguments = parser.parse_args()
    onnxruntime.set_default_logger_severity(4)
    for op in arguments.operators:
        for seed in range(arguments.seed, arguments.seed + arguments.cases):
            threads = arguments.threads[seed % len(arguments.threads)]
            use_threads(threads)
            case = draw_case(op, seed, LEAST_ELEMENTS, MOST_ELEMENTS)
            compare(case, f"{case} (seed {seed})", threads)


if __name__ == "__main__":
    main()
