"""Array functions through Python, beside PyTorch's in bf16. Each library allocates its result."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from statistics import geometric_mean
from typing import Any

import anybf16
import numpy as np
import torch
from timing import Work, best_times, print_heading, print_row, use_threads
from torch.nn import functional

TRANSCENDENTAL = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh acosh atanh erf erfc sigmoid silu gelu gelu_tanh softplus pow atan2""".split()  # noqa: SIM905
OTHER = """add subtract multiply divide fma fmod remainder hypot copysign nextafter ldexp minimum
maximum fmin fmax equal less abs negative ceil floor trunc rint round reciprocal sqrt rsqrt isnan
isinf isfinite signbit frexp modf cbrt exp10 sum mean prod min max argmax""".split()  # noqa: SIM905
BINARY = """pow atan2 add subtract multiply divide fmod remainder hypot copysign nextafter minimum
maximum fmin fmax equal less""".split()  # noqa: SIM905

# The nearest thing in PyTorch, where it has no function of the same name and meaning.
IN_TORCH: dict[str, Callable[..., Any]] = {
    "cbrt": partial(torch.pow, exponent=1 / 3),
    "exp10": partial(torch.pow, 10),
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "softplus": functional.softplus,
    "fma": lambda a, b, c: torch.addcmul(c, a, b),
    "equal": torch.eq,
    "rint": torch.round,
    "modf": lambda x: (x.frac(), x.trunc()),
}


def to_numpy(x: torch.Tensor) -> np.ndarray:
    return x.view(torch.int16).numpy().view("bfloat16") if x.dtype == torch.bfloat16 else x.numpy()


def operands(name: str, size: int) -> list[torch.Tensor]:
    """Values inside the function's domain."""
    x, y, z = torch.randn(3, size)
    if name.startswith("log") or name in ("sqrt", "rsqrt", "cbrt", "pow"):
        x = x.abs()
    x = {"asin": x.tanh(), "acos": x.tanh(), "atanh": x.tanh(), "acosh": x.abs() + 1}.get(name, x)
    x, y, z = (v.bfloat16() for v in (x, y, z))
    return {"fma": [x, y, z], "ldexp": [x, y.int()]}.get(name, [x, y] if name in BINARY else [x])


def cases(size: int) -> Iterator[tuple[str, Work, Work]]:
    for name in TRANSCENDENTAL + OTHER:
        tensors = operands(name, size)
        theirs = IN_TORCH.get(name) or getattr(torch, name)
        yield (
            name,
            partial(getattr(anybf16, name), *map(to_numpy, tensors)),
            partial(theirs, *tensors),
        )

    x = torch.randn(size).bfloat16()
    rows = x.reshape(-1, min(size, 256))
    yield "add, scalar", partial(anybf16.add, to_numpy(x), 2.5), partial(torch.add, x, 2.5)
    for power in (2, 1.7):
        yield (
            f"pow, {power}",
            partial(anybf16.pow, to_numpy(x.abs()), power),
            partial(torch.pow, x.abs(), power),
        )
    for label, other in [
        ("row", rows[0]),
        ("column", rows[:, :1]),
        ("transposed", rows.T.contiguous().T),
    ]:
        yield (
            f"add, {label}",
            partial(anybf16.add, to_numpy(rows), to_numpy(other)),
            partial(torch.add, rows, other),
        )
    for name in ("sum", "cumsum", "softmax"):
        for axis in (0, 1):
            yield (
                f"{name}, axis {axis}",
                partial(getattr(anybf16, name), to_numpy(rows), axis),
                partial(getattr(torch, name), rows, axis),
            )
    for name in ("float16", "float32", "float64", "int8", "int32", "int64"):
        other = (x * 20).to(getattr(torch, name))
        yield (
            f"cast from {name}",
            partial(anybf16.cast, to_numpy(other), to_numpy(x).dtype),
            other.bfloat16,
        )
        yield (
            f"cast to {name}",
            partial(anybf16.cast, to_numpy(x), np.dtype(name)),
            partial(x.to, other.dtype),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=65536, help="under 256, or a multiple of it")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of names")
    arguments = parser.parse_args()
    use_threads(arguments.threads)

    title = f"{arguments.size} elements, {arguments.threads} threads, 10^9 elements/s"
    print_heading(title, ["Function", "anybf16", "PyTorch", "Ratio"])
    ratios = {}
    for name, *works in cases(arguments.size):
        if name.startswith(tuple(arguments.only)):
            ours, theirs = (arguments.size / t / 1e9 for t in best_times(works, 0.03))
            ratios[name] = ours / theirs
            print_row([name, ours, theirs, ratios[name]])
    if ratios.keys() >= set(TRANSCENDENTAL):
        mean = geometric_mean(ratios[name] for name in TRANSCENDENTAL)
        print_row(["transcendental functions, geometric mean", "", "", mean])
    slowest = min(ratios, key=ratios.__getitem__)
    print_row([f"lowest ratio: {slowest}", "", "", ratios[slowest]])


if __name__ == "__main__":
    main()
