"""bf16 matmul and convolution beside PyTorch's f32 and bf16."""

import argparse
import itertools
import random

import anybf16
import torch
from timing import Work, best_times, print_heading, print_row, use_threads

SHAPES = [(512, 1024, 1024), (64, 2048, 2048), (8, 4096, 4096), (1, 4096, 8192), (48, 64, 64)]
# Channels in and out, the image's side, the filter's side, the stride and the groups.
CONVOLUTIONS = [(64, 64, 56, 3, 1, 1), (3, 64, 224, 7, 2, 1), (144, 144, 56, 3, 1, 144)]


def report(labels: list[object], flops: float, works: list[Work]) -> None:
    ours, f32, bf16 = (flops / seconds / 1e9 for seconds in best_times(works))
    print_row([*labels, ours, f32, bf16, ours / f32, ours / bf16])


def matmul(m: int, k: int, n: int, layout: str, threads: int) -> None:
    """In `layout`, N is a row-major operand and T a transposed one."""
    a = torch.randn(m, k) if layout[0] == "N" else torch.randn(k, m).T
    b = torch.randn(k, n) if layout[1] == "N" else torch.randn(n, k).T
    x, y = a.bfloat16(), b.bfloat16()
    works = [lambda: anybf16.matmul(x, y), lambda: a @ b, lambda: x @ y]
    report([f"{m}x{k}x{n} {layout}", threads], 2 * m * k * n, works)


def convolution(shape: tuple[int, ...], threads: int) -> None:
    inputs, outputs, side, size, stride, groups = shape
    image, weight = (
        torch.randn(1, inputs, side, side),
        torch.randn(outputs, inputs // groups, size, size),
    )
    x, w = image.bfloat16(), weight.bfloat16()
    how = {"stride": stride, "padding": size // 2, "groups": groups}
    works = [
        lambda: anybf16.conv2d(x, w, **how),
        lambda: torch.conv2d(image, weight, **how),
        lambda: torch.conv2d(x, w, **how),
    ]
    label = f"{size}x{size} conv, {inputs} to {outputs}, {side}x{side}, {groups} groups"
    report([label, threads], 2 * weight.numel() * (side // stride) ** 2, works)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--random", type=int, default=3, help="how many shapes to draw at random")
    drawn = [
        tuple(round(2 ** random.uniform(3, 11)) for _ in range(3))
        for _ in range(parser.parse_args().random)
    ]
    rivals = ["anybf16", "PyTorch f32", "PyTorch bf16", "vs f32", "vs bf16"]
    print_heading("Products, GFLOP/s", ["Work", "Threads", *rivals])
    for threads in (1, 2):
        use_threads(threads)
        for shape, layout in itertools.product(SHAPES + drawn, ("NN", "NT", "TN", "TT")):
            if layout[0] == "N" or shape == SHAPES[0]:
                matmul(*shape, layout, threads)
        for shape in CONVOLUTIONS:
            convolution(shape, threads)


if __name__ == "__main__":
    main()
