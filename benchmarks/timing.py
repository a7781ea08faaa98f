"""Timing rivals fairly on a machine that may be doing other things, and printing the results."""

import math
import random
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import anybf16
import numpy as np
import torch

ROOT = Path(__file__).parents[1]
PROGRAMS = ROOT / "build" / "release" / "benchmarks"
FILES = ROOT / "build" / "benchmark-models"

type Work = Callable[[], object]


def best_times(
    works: Mapping[str, Work], seconds: float = 0.03, rounds: int = 3, pause: float = 0.01
) -> dict[str, float]:
    """The shortest time of each, in seconds. They take turns, so that all meet the same noise."""
    best = dict.fromkeys(works, math.inf)
    for _ in range(rounds):
        for name, work in works.items():
            if torch.get_num_threads() > 1:
                time.sleep(pause)  # The last rival's threads stop spinning.
            # Calls that are quicker than the clock are timed in batches.
            batch = range(20 if best[name] < 5e-6 else 1)
            end = time.perf_counter()
            deadline = end + seconds / rounds
            while end < deadline:
                start = time.perf_counter()
                for _ in batch:
                    work()
                end = time.perf_counter()
                best[name] = min(best[name], (end - start) / len(batch))
    return best


def report(target: str, work: str, rival: str, ours: float, theirs: float, unit: str = "s") -> None:
    """One line for suite.py. Both figures are costs, so a ratio above 1 is a win."""
    print(
        f"{theirs / ours:.2f}",
        target,
        work,
        rival,
        f"{ours:.4g}",
        f"{theirs:.4g}",
        unit,
        sep="\t",
        flush=True,
    )


def report_against_best(
    target: str, work: str, costs: Mapping[str, float], unit: str = "s"
) -> None:
    rivals = {name: cost for name, cost in costs.items() if name != "anybf16"}
    best = min(rivals, key=rivals.__getitem__)
    for name, cost in rivals.items():
        report(target if name == best else "", work, name, costs["anybf16"], cost, unit)


def use_threads(threads: int) -> None:
    anybf16.set_num_threads(threads)
    torch.set_num_threads(threads)


def draw(low: int, high: int) -> int:
    """Evenly on a logarithmic scale, and anew in each run, so that nothing can be tuned to it."""
    return round(math.exp(random.uniform(math.log(low), math.log(high))))


def limits(threads: int) -> dict[str, float]:
    """The FLOP/s of "fma" and of "dot" in the instruction set in use, and the bytes/s of "read"."""
    command = [PROGRAMS / "benchmark_limits", str(threads), anybf16.devices()[0].instruction_set]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return {name: float(value) for name, value in map(str.split, lines)}


def to_numpy(x: torch.Tensor) -> np.ndarray:
    return x.view(torch.int16).numpy().view("bfloat16") if x.dtype == torch.bfloat16 else x.numpy()
