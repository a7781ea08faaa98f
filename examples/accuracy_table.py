"""Count the wrongly rounded results of PyTorch, ml_dtypes and anybf16, on every bf16 input."""

from collections.abc import Callable

import anybf16
import numpy as np
import torch

NAMES = [
    "sqrt",
    "rsqrt",
    "exp",
    "log",
    "sin",
    "tan",
    "sinh",
    "tanh",
    "erf",
    "sigmoid",
    "silu",
    "gelu",
]

type Function = Callable[[np.ndarray], object]


def in_torch(name: str) -> Function:
    function = getattr(torch, name, None) or getattr(torch.nn.functional, name)
    return lambda x: function(torch.from_numpy(x.view(np.int16)).view(torch.bfloat16))


def mismatches(function: Function | None, name: str) -> int | str:
    return anybf16.verify(function, name).mismatches if function else "-"


print(f"{'function':<10}{'PyTorch':>10}{'ml_dtypes':>10}{'anybf16':>10}")
with np.errstate(all="ignore"):
    for name in NAMES:
        # ml_dtypes supplies NumPy's functions for bfloat16 arrays.
        functions = in_torch(name), getattr(np, name, None), getattr(anybf16, name)
        print(f"{name:<10}" + "".join(f"{mismatches(f, name):>10}" for f in functions))
