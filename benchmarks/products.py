"""bf16 matmul and convolution, beside PyTorch's f32, NumKong and the limit of the arithmetic."""

import argparse
import random
from functools import partial

import anybf16
import numkong
import torch
from timing import Work, best_times, draw, limits, report, to_numpy, use_threads

COMPUTE_BOUND = [
    (512, 1024, 1024),
    (2048, 2048, 2048),
    (64, 64, 56, 3, 1, 1),
    (256, 256, 56, 3, 1, 1),
]
SHAPES = [
    (64, 2048, 2048),
    (8, 4096, 4096),
    (1, 4096, 8192),
    (48, 64, 64),
    (1560, 80, 42),
    (4, 4, 4),
]
# Channels in and out, the image's side, the filter's side, the stride and the groups.
CONVOLUTIONS = [(3, 64, 224, 7, 2, 1), (144, 144, 56, 3, 1, 144), (256, 64, 14, 1, 1, 1)]


class Comparison:
    def __init__(self, threads: int) -> None:
        use_threads(threads)
        self.threads = threads
        self.limits = limits(threads)

    def compare(
        self, shape: tuple[int, ...], label: str, flops: float, works: dict[str, Work]
    ) -> None:
        work = f"{label}, {self.threads} threads" if self.threads > 1 else label
        times = best_times(works, 0.1 if shape in COMPUTE_BOUND else 0.04)
        ours = times.pop("anybf16")
        targets = {"PyTorch f32": "any product", "NumKong": "NumKong" * (shape in COMPUTE_BOUND)}
        for rival, seconds in times.items():
            report(targets.get(rival, ""), work, rival, ours, seconds)
        if shape in COMPUTE_BOUND:
            report("FMA limit", work, "the f32 FMA limit", ours, flops / self.limits["fma"])
            if "dot" in self.limits:
                report("dot limit", work, "the bf16 dot limit", ours, flops / self.limits["dot"])

    def matmul(self, shape: tuple[int, ...], layout: str) -> None:
        """In `layout`, N is a row-major operand and T a transposed one."""
        m, k, n = shape
        a = torch.randn(m, k) if layout[0] == "N" else torch.randn(k, m).T
        b = torch.randn(k, n) if layout[1] == "N" else torch.randn(n, k).T
        x, y = a.bfloat16(), b.bfloat16()
        works = {"anybf16": partial(anybf16.matmul, x, y), "PyTorch f32": partial(torch.mm, a, b)}
        if "dot" in self.limits:  # Without, it takes minutes.
            works["PyTorch bf16"] = partial(torch.mm, x, y)
        if layout == "NT" and self.threads == 1 and m > 1:
            packed = numkong.dots_pack(to_numpy(y.T), dtype="bf16")
            works["NumKong"] = partial(numkong.dots_packed, to_numpy(x), packed)
        self.compare(shape, f"{m}x{k}x{n} {layout}", 2 * m * k * n, works)

    def convolution(self, shape: tuple[int, ...], channels_last: bool) -> None:
        inputs, outputs, side, size, stride, groups = shape
        layout = torch.channels_last if channels_last else torch.contiguous_format
        image = torch.randn(1, inputs, side, side).to(memory_format=layout)
        weight = torch.randn(outputs, inputs // groups, size, size).to(memory_format=layout)
        how = {"stride": stride, "padding": size // 2, "groups": groups}
        works = {
            "anybf16": partial(anybf16.conv2d, image.bfloat16(), weight.bfloat16(), **how),
            "PyTorch f32": partial(torch.conv2d, image, weight, **how),
        }
        label = f"{size}x{size} conv, {inputs} to {outputs}, {side}x{side}, {groups} groups"
        flops = 2 * weight.numel() * (-(-side // stride)) ** 2
        self.compare(shape, label + ", channels last" * channels_last, flops, works)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--random", type=int, default=6, help="how many shapes to draw of each kind"
    )
    drawn = range(parser.parse_args().random)
    shapes = COMPUTE_BOUND + SHAPES + CONVOLUTIONS
    shapes += [(draw(1, 2048), draw(8, 2048), draw(8, 2048)) for _ in drawn]
    shapes += [
        (draw(3, 256), draw(8, 256), draw(7, 64), random.choice([1, 3, 5]), draw(1, 2), 1)
        for _ in drawn
    ]
    if anybf16.devices()[0].instruction_set == "avx2":
        for name in numkong.get_capabilities().keys() - {"serial", "haswell"}:
            numkong.disable_capability(name)
    for threads in (1, 2):
        comparison = Comparison(threads)
        for shape in shapes:
            if len(shape) == 6:
                for channels_last in (False, True):
                    comparison.convolution(shape, channels_last)
                continue
            for layout in ("NN", "NT", "TN", "TT") if shape == shapes[0] else ("NN", "NT"):
                comparison.matmul(shape, layout)


if __name__ == "__main__":
    main()
