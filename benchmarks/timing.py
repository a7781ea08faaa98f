"""Timing rivals fairly on a machine that may be doing other things."""

import time
from collections.abc import Callable, Iterable, Sequence

import anybf16
import torch

type Work = Callable[[], object]


def best_times(works: Sequence[Work], seconds: float = 0.15, rounds: int = 3) -> list[float]:
    """The shortest time of each, in seconds. They take turns, so that all meet the same noise."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for i, work in enumerate(works):
            time.sleep(0.02)  # The last rival's threads stop spinning.
            work()
            deadline = time.perf_counter() + seconds / rounds
            while True:
                start = time.perf_counter()
                work()
                end = time.perf_counter()
                best[i] = min(best[i], end - start)
                if end > deadline:
                    break
    return best


def use_threads(threads: int) -> None:
    anybf16.set_num_threads(threads)
    torch.set_num_threads(threads)


def print_heading(title: str, columns: Sequence[str]) -> None:
    cpu = anybf16.devices()[0]
    how = f"{cpu.hardware}, {cpu.instruction_set}, {cpu.aspects['bf16_dot']} bf16 dot"
    print(f"\n{title} ({how}; PyTorch {torch.__version__})\n")
    print_row(columns)
    print_row(["---"] * len(columns))


def print_row(cells: Iterable[object]) -> None:
    """A row of a Markdown table, with numbers to three digits."""
    texts = (f"{float(f'{c:.3g}'):g}" if isinstance(c, float) else str(c) for c in cells)
    print("| " + " | ".join(texts) + " |", flush=True)
