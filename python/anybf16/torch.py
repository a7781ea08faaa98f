"""Runs PyTorch's bf16 matrix products, convolutions and attention on anybf16's CPU kernels.

The kernels take the place of PyTorch's below autograd, so gradients and hooks work as before.
``linear``, ``matmul`` and ``einsum`` follow, since PyTorch builds them from these operators.
"""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch

from anybf16 import _core

__all__ = ["disable", "enable", "is_enabled"]

type _Tensor = Any
type _Axes = tuple[int, ...]
type _Layout = tuple[_Axes, _Axes]  # A shape and its strides.

_Backend = torch._C._ConvBackend
_CPU = torch.device("cpu")
# The limits of anybf16's convolution: on a window's elements, and on a stride, pad or dilation.
_MAX_WINDOW = 2**20
_MAX_ATTRIBUTE = 2**31 - 1

_library: Any = None


def _is_readable(x: _Tensor) -> bool:
    """Whether there are elements, in memory that is aligned for them."""
    address = x.data_ptr()
    return bool(address != 0 and address % x.element_size() == 0)


def _suits(rank: int, *tensors: _Tensor) -> bool:
    for x in tensors:
        if x.dtype is not torch.bfloat16 or x.dim() != rank or not _is_readable(x):
            return False
    return True


def _product(a: _Tensor, b: _Tensor, bias: _Tensor = None) -> _Tensor:
    *batch, rows, inner = a.shape
    *other_batch, other_inner, columns = b.shape
    if batch != other_batch or inner != other_inner:
        return None
    out = torch.empty(*batch, rows, columns, dtype=torch.bfloat16, device=_CPU)
    _core._torch_matmul(a, b, bias, out, torch.get_num_threads())
    return out


def _meta(shape: Sequence[int], memory_format: Any) -> _Tensor:
    """A tensor that has strides but no memory."""
    return torch.empty(shape, dtype=torch.bfloat16, device="meta", memory_format=memory_format)


def _suggested_format(x: _Tensor, weight: _Tensor) -> Any:
    """Channels last if the strides of either tensor suggest that, as PyTorch judges it."""
    return torch._C._conv_determine_backend_memory_format(x, weight, _Backend.Mkldnn)


def _convolution_strides(
    x: _Tensor, weight: _Tensor, groups: int, backend: Any, shape: Sequence[int]
) -> Any:
    """The strides with which PyTorch's `backend` gives a result of `shape`.

    PyTorch chooses a memory format anew after each step, and where an axis has one element the
    choices can differ. So this takes the same steps, on tensors that have no memory.
    """
    if x.dim() == 3:  # It runs as a 2-D convolution with a height of 1.
        x, weight = x.contiguous().unsqueeze(2), weight.unsqueeze(2)
        strides = _convolution_strides(x, weight, groups, backend, (*shape[:2], 1, shape[2]))
        return strides[:2] + strides[3:]
    if backend in (_Backend.Slow3d, _Backend.SlowDilated3d):
        return _meta(shape, torch.contiguous_format).stride()
    chosen = _suggested_format(x, weight)
    x, weight = x.contiguous(memory_format=chosen), weight.contiguous(memory_format=chosen)
    if groups == 1 or backend == _Backend.Mkldnn:
        return _meta(shape, _suggested_format(x, weight)).stride()
    # The other back ends convolve each group alone, and concatenate the results.
    x, weight = (
        t.narrow(axis, 0, t.size(axis) // groups).contiguous(memory_format=_suggested_format(t, t))
        for t, axis in ((x, 1), (weight, 0))
    )
    part = _meta((shape[0], shape[1] // groups, *shape[2:]), _suggested_format(x, weight))
    return _meta(shape, _suggested_format(part, part)).stride()


@functools.lru_cache(maxsize=1024)
def _convolution_layout(
    dtype: Any,
    operands: tuple[_Layout, _Layout],
    bias_shape: _Axes | None,
    attributes: tuple[_Axes, _Axes, _Axes],
    groups: int,
    _settings: object,
) -> _Layout:
    """That of PyTorch's result. Programs rely on it, as in `y.view(len(y), -1)`.

    For bad arguments it raises PyTorch's error. `_settings` is all else that sways PyTorch's choice
    of a back end, to keep the cache right.
    """
    x, weight, bias = (
        None if shape is None else torch.empty(shape, dtype=dtype, device=_CPU)
        for shape in (operands[0][0], operands[1][0], bias_shape)
    )
    backend = torch._C._select_conv_backend(x, weight, bias, *attributes, False, [0], groups)
    (batch, _, *extents), (channels, _, *window) = (shape for shape, _ in operands)
    positions = (
        (extent + 2 * pad - gap * (size - 1) - 1) // step + 1
        for extent, size, step, pad, gap in zip(extents, window, *attributes, strict=True)
    )
    shape = (batch, channels, *positions)
    x, weight = (torch.empty_strided(*layout, dtype=dtype, device="meta") for layout in operands)
    return shape, _convolution_strides(x, weight, groups, backend, shape)


# Each of these returns None for a case that it leaves to PyTorch. That includes bad arguments, for
# which PyTorch raises the error that its users expect.


def _mm(a: _Tensor, b: _Tensor) -> _Tensor:
    return _product(a, b) if _suits(2, a, b) else None


def _bmm(a: _Tensor, b: _Tensor) -> _Tensor:
    return _product(a, b) if _suits(3, a, b) else None


def _addmm(c: _Tensor, a: _Tensor, b: _Tensor, *, beta: Any = 1, alpha: Any = 1) -> _Tensor:
    if not (alpha == beta == 1 and _suits(2, a, b)):
        return None
    row = c[0] if c.dim() == 2 and c.size(0) == 1 else c
    return _product(a, b, row) if _suits(1, row) and row.size(0) == b.size(1) else None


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
    if transposed or rank not in (3, 4, 5) or not _suits(rank, x, weight):
        return None
    if groups < 1 or 0 in dilation or (bias is not None and not _suits(1, bias)):
        return None
    if torch.jit.is_tracing():  # torch.jit.trace records only what PyTorch's kernel calls.
        return None
    window = weight.shape[2:]
    if window.numel() > _MAX_WINDOW or max(0, *stride, *padding, *dilation) > _MAX_ATTRIBUTE:
        return None
    steps, pads, gaps = [
        tuple(v) * (len(window) if len(v) == 1 else 1) for v in (stride, padding, dilation)
    ]
    threads = torch.get_num_threads()
    layout = _convolution_layout(
        x.dtype,
        ((x.shape, x.stride()), (weight.shape, weight.stride())),
        None if bias is None else bias.shape,
        (steps, pads, gaps),
        groups,
        (threads, torch.backends.mkldnn.enabled),
    )
    out = torch.empty_strided(*layout, dtype=x.dtype, device=_CPU)
    _core._torch_convolution(x, weight, bias, steps, pads, gaps, groups, out, threads)
    return out


def _mask_suits(mask: _Tensor, scores_shape: Sequence[int]) -> bool:
    return (
        mask.dtype in (torch.bfloat16, torch.float32)
        and mask.dim() in (2, 4)
        and _is_readable(mask)
        and all(n in (1, m) for n, m in zip(mask.shape[::-1], scores_shape[::-1], strict=False))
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
    if dropout_p != 0 or not _suits(4, q, k, v) or k.shape != v.shape:
        return None
    batch, heads, queries, size = q.shape
    key_batch, key_heads, keys, key_size = k.shape
    if (key_batch, key_size) != (batch, size) or heads % key_heads != 0:
        return None
    if attn_mask is not None and not _mask_suits(attn_mask, (batch, heads, queries, keys)):
        return None
    # Both are laid out as PyTorch's are.
    out = torch.empty_like(q)
    log_sums = torch.empty_strided(
        (batch, heads, queries), (heads * queries, 1, heads), dtype=torch.float32, device=_CPU
    )
    accepted = out.stride(3) == 1 and _core._torch_attention(
        q, k, v, attn_mask, is_causal, scale, out, log_sums, torch.get_num_threads()
    )
    return (out, log_sums) if accepted else None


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
        # Subclasses and modes see nothing of what PyTorch's own kernels do.
        with torch._C.DisableTorchFunction():
            result = ours(*arguments, **options)
        return theirs.call_boxed(keys, *arguments, **options) if result is None else result

    # torch.compile would trace this frame and those below it, like any Python that it meets.
    # torch.compiler.disable says the same, but takes a second to import.
    frames = torch._C._dynamo.eval_frame
    skip = frames._FrameAction.SKIP
    frames.set_code_exec_strategy(kernel.__code__, frames._FrameExecStrategy(skip, skip))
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
