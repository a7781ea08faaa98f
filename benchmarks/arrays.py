"""Array functions through Python, beside PyTorch and ml_dtypes. Each allocates its result."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anybf16
import numpy as np
import torch
from timing import Work, best_times, draw, report, to_numpy, use_threads
from torch.nn import functional

TRANSCENDENTAL = """exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh
asinh acosh atanh erf erfc sigmoid silu gelu gelu_tanh softplus pow atan2""".split()  # noqa: SIM905
ARITHMETIC = ["add", "subtract", "multiply", "divide", "fma"]
REDUCTIONS = ["sum", "mean", "prod", "min", "max", "argmin", "argmax"]
OTHER = """fmod remainder hypot copysign nextafter ldexp minimum maximum fmin fmax equal not_equal
less less_equal greater greater_equal abs negative ceil floor trunc rint round reciprocal sqrt rsqrt
isnan isinf isfinite signbit frexp modf cbrt exp10""".split()  # noqa: SIM905
BINARY = """pow atan2 add subtract multiply divide fmod remainder hypot copysign nextafter minimum
maximum fmin fmax equal not_equal less less_equal greater greater_equal""".split()  # noqa: SIM905
TARGETS = {
    **dict.fromkeys(TRANSCENDENTAL, "transcendental"),
    **dict.fromkeys(ARITHMETIC, "arithmetic"),
    **dict.fromkeys([*REDUCTIONS, "cumsum", "cast"], "casts and reductions"),
    "softmax": "softmax and norms",
}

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
    "cast": torch.Tensor.to,
    "max": lambda x, *axis: torch.amax(x, axis),
    "rint": torch.round,
    "modf": lambda x: (x.frac(), x.trunc()),
}


# The function, how its operands differ from plain vectors, and its arguments as tensors.
type Case = tuple[str, str, list[Any]]


def plain_cases(size: int) -> Iterator[Case]:
    x, y, z = (
        torch.randn(3, min(size, 1 << 20)).bfloat16().repeat(1, -(-size >> 20))[:, :size].clone()
    )
    positive, unit = x.abs(), (x / 8)
    domains = dict.fromkeys(
        ["log", "log2", "log10", "log1p", "sqrt", "rsqrt", "cbrt", "pow"], positive
    )
    domains |= dict.fromkeys(["asin", "acos", "atanh"], unit) | {"acosh": positive + 1}
    for name in TRANSCENDENTAL + ARITHMETIC + REDUCTIONS + OTHER:
        rest = (
            [y]
            if name in BINARY
            else [y, z]
            if name == "fma"
            else [y.int()]
            if name == "ldexp"
            else []
        )
        yield name, "", [domains.get(name, x), *rest]
    yield "add", "a number", [x, 2.5]
    for power in (2, 1.7):
        yield "pow", f"to {power}", [positive, power]
    for name in ("float16", "float32", "float64", "int8", "int32", "int64"):
        yield "cast", f"from {name}", [(x * 20).to(getattr(torch, name)), torch.bfloat16]
        yield "cast", f"to {name}", [x, getattr(torch, name)]


def matrix_cases(rows: int, columns: int) -> Iterator[Case]:
    x, y = torch.randn(2, rows, columns).bfloat16()
    layouts = {"transposed": y.T.contiguous().T, "strided": y.repeat(1, 2)[:, ::2]}
    for label, other in (layouts | {"a row": y[0], "a column": y[:, :1].clone()}).items():
        yield "add", label, [x, other]
    for label, other in layouts.items():
        yield "exp", label, [other]
        yield "sum", label, [other]
        yield "cast", f"{label} to float32", [other, torch.float32]
    for name in ("sum", "max", "argmax", "cumsum", "softmax"):
        for axis in (0, 1):
            yield name, f"axis {axis}", [x, axis]


def works_for(name: str, arguments: list[Any]) -> dict[str, Work]:
    def for_numpy(value: Any) -> Any:
        if isinstance(value, torch.dtype):
            return np.dtype(str(value).removeprefix("torch."))
        return to_numpy(value) if isinstance(value, torch.Tensor) else value

    theirs = IN_TORCH.get(name) or getattr(torch, name)
    return {
        "anybf16": partial(getattr(anybf16, name), *map(for_numpy, arguments)),
        "PyTorch": partial(theirs, *arguments),
    }


def compare(case: Case, shape: str, threads: int) -> None:
    name, variant, arguments = case
    size = arguments[0].numel()
    works = works_for(name, arguments)
    work = ", ".join(filter(None, [name, variant, shape, f"{threads} threads" * (threads > 1)]))
    target = TARGETS.get(name, "other functions")
    if target == "arithmetic" and variant in ("transposed", "strided"):
        target = "other functions"
    if size == 16:
        target = "small calls"
        works["on tensors"] = partial(getattr(anybf16, name), *arguments)
    elif size == 65536 and not variant and isinstance(getattr(np, name, None), np.ufunc):
        works["ml_dtypes"] = partial(getattr(np, name), *map(to_numpy, arguments))
    elif size == 1 << 26 and target == "arithmetic":
        works["copy"] = partial(torch.empty_like(arguments[0]).copy_, arguments[0])

    times = best_times(works, 0.012, 2 if size > 1 << 22 else 3)
    if "copy" in times:
        arrays = 1 + sum(isinstance(x, torch.Tensor) for x in arguments)
        report("arithmetic in memory", work, "a copy", times["anybf16"], times["copy"] * arrays / 2)
        target = "other functions"
    report(target, work, "PyTorch", times["anybf16"], times["PyTorch"])
    if "on tensors" in times:
        report(target, f"{work}, on tensors", "PyTorch", times["on tensors"], times["PyTorch"])
    if "ml_dtypes" in times:
        report("ml_dtypes", work, "ml_dtypes", times["anybf16"], times["ml_dtypes"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", help="names of functions")
    parser.add_argument("--largest", type=int, default=1 << 26, help="the most elements")
    arguments = parser.parse_args()
    np.seterr(all="ignore")
    vectors = [(16, 1), (65536, 1), (draw(20_000, 200_000) | 1, 1), (1 << 19, 2), (1 << 26, 2)]
    matrices = [(256, 256, 1), (draw(30, 1000) | 1, draw(100, 1000) | 1, 1), (2048, 4096, 2)]
    groups = [(plain_cases(n), str(n), t) for n, t in vectors if n <= arguments.largest]
    groups += [
        (matrix_cases(r, c), f"{r}x{c}", t) for r, c, t in matrices if r * c <= arguments.largest
    ]
    for cases, shape, threads in groups:
        use_threads(threads)
        for case in cases:
            if arguments.only is None or case[0] in arguments.only:
                compare(case, shape, threads)


if __name__ == "__main__":
    main()
