"""Tests a GPU, and times it beside PyTorch on the same card, in under eight minutes.

    python benchmarks/gpu.py [DEVICE]

It needs the wheel, pytest and PyTorch, and no network or compiler. It exits 1 if a step fails or
runs out of time.
"""

import argparse
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anybf16
import numpy as np
import torch
from timing import ROOT, best_times, to_numpy

TOOL = os.environ.get("ANYBF16_TEST_TOOL", Path(anybf16.__file__).with_name("anybf16"))
TEST_SECONDS = 330
TIMING_SECONDS = 120
# Most of the tests' time goes on compiling kernels, which takes one core in each process.
TEST_GROUPS = ["every_primitive", "every_function", "test_models", "large_arrays"]


def run(command: list[str], seconds: int, device: str) -> tuple[bool, str]:
    """Whether it succeeded in time, and what it printed."""
    # Unlike subprocess's own limit, this one also ends the command's children.
    result = subprocess.run(
        ["timeout", "--kill-after=5", str(seconds), sys.executable, "-u", *command],
        cwd=ROOT,
        env=os.environ | {"ANYBF16_TEST_DEVICE": device, "ANYBF16_TEST_TOOL": str(TOOL)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    ending = "" if result.returncode == 0 else f"FAILED with status {result.returncode}\n"
    return result.returncode == 0, result.stdout + ending


def compare(device: str, rival: torch.device, side: int) -> None:
    """Prints the times of bf16 work whose operands are on the device already."""
    marker = anybf16.to_device(np.zeros(1, np.float32), device)
    cases: list[tuple[str, Callable, Callable, list[tuple[int, ...]]]] = [
        ("add", anybf16.add, torch.add, [(side, side), (side, side)]),
        ("silu", anybf16.silu, torch.nn.functional.silu, [(side, side)]),
        ("softmax", anybf16.softmax, lambda x: x.softmax(-1), [(side, side)]),
        ("sum", anybf16.sum, torch.sum, [(side, side)]),
        ("vector @ matrix", anybf16.matmul, torch.matmul, [(1, side), (side, side)]),
        ("128 rows @ matrix", anybf16.matmul, torch.matmul, [(128, side), (side, side)]),
        ("matrix @ matrix", anybf16.matmul, torch.matmul, [(side, side), (side, side)]),
    ]
    dtypes = (torch.bfloat16, torch.float16, torch.float32)

    def ours(function: Callable, operands: list[torch.Tensor]) -> Callable[[], object]:
        arrays = [anybf16.to_device(to_numpy(x), device) for x in operands]
        # Copying an array back waits for all earlier work.
        return lambda: (function(*arrays), marker.numpy())

    def theirs(function: Callable, operands: list[torch.Tensor]) -> Callable[[], object]:
        tensors = [x.to(rival) for x in operands]
        own_marker = torch.zeros(1, device=rival)
        return lambda: (function(*tensors), own_marker.cpu())

    def milliseconds(work: Callable[[], object]) -> float:
        work()
        return 1e3 * best_times({"": work}, seconds=0.3)[""]

    print(f"\nMilliseconds for {side} by {side}, beside PyTorch {torch.__version__} on {rival}")
    print(f"{'':20}{'anybf16':>10}" + "".join(f"{str(t)[6:]:>10}" for t in dtypes))
    for name, our_function, their_function, shapes in cases:
        operands = [torch.randn(shape, dtype=torch.bfloat16) for shape in shapes]
        times = [milliseconds(ours(our_function, operands))]
        for dtype in dtypes:
            try:
                times.append(milliseconds(theirs(their_function, [x.to(dtype) for x in operands])))
            except RuntimeError:
                times.append(math.nan)
        print(
            f"{name:20}" + "".join("   refused" if math.isnan(t) else f"{t:10.3f}" for t in times)
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("device", nargs="?", default="cuda:0")
    parser.add_argument("--rival", help="PyTorch's name for the same card [DEVICE, or cuda:0]")
    parser.add_argument("--side", type=int, default=4096, help="of the timed matrices")
    parser.add_argument("--only-time", action="store_true", help="run no test, and have no limit")
    options = parser.parse_args()
    device = options.device
    if options.only_time:
        check = subprocess.run([TOOL, "devices", "--check", device])
        if check.returncode == 0:
            rival = options.rival or (device if device.startswith("cuda") else "cuda:0")
            compare(device, torch.device(rival), options.side)
        return check.returncode

    start = time.monotonic()
    pytest = ["-m", "pytest", "-p", "no:cacheprovider", "--tb=short", "--maxfail=3", "tests/gpu"]
    with ThreadPoolExecutor(len(TEST_GROUPS)) as pool:
        steps = list(pool.map(lambda k: run([*pytest, "-k", k], TEST_SECONDS, device), TEST_GROUPS))
    for group, (_, output) in zip(TEST_GROUPS, steps, strict=True):
        print(f"Tests of {group}\n{output}", flush=True)
    steps.append(
        run([os.path.abspath(__file__), *sys.argv[1:], "--only-time"], TIMING_SECONDS, device)
    )
    print(steps[-1][1])
    passed = all(succeeded for succeeded, _ in steps)
    print("All passed" if passed else "FAILED", f"in {time.monotonic() - start:.0f} s")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
