"""Runs PyTorch's bf16 matrix products, convolutions and attention on anybf16's CPU kernels.

The kernels take the place of PyTorch's below autograd, so gradients and hooks work as before.
``linear``, ``matmul`` and ``einsum`` follow, since PyTorch builds them from these operators.
"""

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._prims_common import suggest_memory_format

from anybf16 import _core

__all__ = ["disable", "enable", "is_enabled"]

type _Tensor = Any

_library: Any = None


def _suits(rank: int, *tensors: _Tensor) -> bool:
    return all(x.dtype is torch.bfloat16 and x.dim() == rank and x.numel() > 0 for x in tensors)


# Each of these returns None for a case that it leaves to PyTorch.


def _mm(a: _Tensor, b: _Tensor) -> _Tensor:
    return _core._torch_matmul(a, b, None, torch.get_num_threads()) if _suits(2, a, b) else None


def _bmm(a: _Tensor, b: _Tensor) -> _Tensor:
    if not _suits(3, a, b) or len(a) != len(b):
        return None
    return _core._torch_matmul(a, b, None, torch.get_num_threads())


def _addmm(c: _Tensor, a: _Tensor, b: _Tensor, *, beta: Any = 1, alpha: Any = 1) -> _Tensor:
    is_row = c.shape in (b.shape[1:], (1, *b.shape[1:]))
    if not (_suits(2, a, b) and c.dtype is a.dtype and is_row and alpha == beta == 1):
        return None
    return _core._torch_matmul(a, b, c if c.dim() == 1 else c[0], torch.get_num_threads())


def _convolution(
    x: _Tensor,
    weight: _Tensor,
    bias: _Tensor,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    _output_padding: Sequence[int],
    groups: int,
) -> _Tensor:
    rank = x.dim()
    if transposed or rank < 3 or not _suits(rank, x, weight):
        return None
    if bias is not None and not _suits(1, bias):
        return None
    # Programs rely on PyTorch's choice of layout, as in `y.view(len(y), -1)`.
    channels_last = any(suggest_memory_format(t) != torch.contiguous_format for t in (x, weight))
    window = (list(v) * (rank - 2) if len(v) == 1 else v for v in (stride, padding, dilation))
    steps, pads, gaps = window
    return _core._torch_convolution(
        x, weight, bias, steps, pads, gaps, groups, channels_last, torch.get_num_threads()
    )


def _attention(
    q: _Tensor,
    k: _Tensor,
    v: _Tensor,
    dropout_p: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: _Tensor = None,
    scale: float | None = None,
) -> _Tensor:
    if dropout_p != 0 or not _suits(4, q, k, v):
        return None
    return _core._torch_attention(q, k, v, attn_mask, is_causal, scale, torch.get_num_threads())


_KERNELS: dict[str, Callable[..., _Tensor]] = {
    "mm": _mm,
    "bmm": _bmm,
    "addmm": _addmm,
    "convolution": _convolution,
    "_scaled_dot_product_flash_attention_for_cpu": _attention,
}


def _with_fallback(name: str, ours: Callable[..., _Tensor]) -> Callable[..., _Tensor]:
    theirs = torch.library.get_kernel(f"aten::{name}", "CPU")

    def kernel(keys: Any, *arguments: Any, **options: Any) -> _Tensor:
        result = None
        # For bad arguments, PyTorch raises the error that its users expect.
        with contextlib.suppress(_core.Error):
            result = ours(*arguments, **options)
        return theirs.call_boxed(keys, *arguments, **options) if result is None else result

    return kernel


def _pytorch_has_matrix_units() -> bool:
    cpu = torch.cpu.get_capabilities()
    has_units = cpu.get("amx_bf16") or cpu.get("bf16") or cpu.get("sve_bf16")
    usable = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(has_units and usable and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def enable(*, force: bool = False) -> bool:
    """Take over bf16 products, convolution and attention on the CPU. Returns whether it has.

    Unless forced, it does nothing where PyTorch uses the CPU's bf16 matrix units, which are faster.
    """
    global _library
    if _library is None and (force or not _pytorch_has_matrix_units()):
        library = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for name, ours in _KERNELS.items():
                library.impl(name, _with_fallback(name, ours), "CPU", with_keyset=True)
        _library = library
    return is_enabled()


def disable() -> None:
    """Give the operators back to PyTorch."""
    global _library
    if _library is not None:
        _library._destroy()
        _library = None


def is_enabled() -> bool:
    return _library is not None
