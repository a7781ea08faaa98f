"""anybf16.torch. The expected values are PyTorch's in f64."""

import itertools
import subprocess
import sys

import anybf16
import pytest
from support import ROOT, assert_rounded_once, to_bf16

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def calls(monkeypatch):
    """The number of threads that each call of our kernels was given."""
    seen = []
    for name in ("_torch_matmul", "_torch_convolution", "_torch_attention"):
        kernel = getattr(anybf16._core, name)
        monkeypatch.setattr(
            anybf16._core, name, lambda *a, k=kernel: (k(*a), seen.append(a[-1]))[0]
        )
    torch.manual_seed(0)
    assert anybf16.torch.enable(force=True)
    yield seen
    anybf16.torch.disable()


def randn(*shape):
    return torch.randn(shape).bfloat16()


def assert_right(actual, exact):
    assert actual.dtype == torch.bfloat16
    assert_rounded_once(to_bf16(actual.detach().double().numpy()), exact.detach().numpy())


CASES = {
    "mm": (torch.mm, [(70, 300), (300, 90)]),
    "mm of views": (lambda a, b: a.T @ b[::2, 1:], [(30, 7), (60, 9)]),
    "mm by a column": (torch.mm, [(7, 30), (30, 1)]),
    "bmm": (torch.bmm, [(3, 5, 40), (3, 40, 6)]),
    "addmm": (torch.addmm, [(1, 9), (5, 40), (40, 9)]),
    "linear": (F.linear, [(2, 5, 40), (9, 40), (9,)]),
    "conv1d": (lambda x, w: F.conv1d(x, w, padding=2, dilation=2), [(2, 4, 19), (6, 4, 3)]),
    "conv2d": (lambda *a: F.conv2d(*a, 2, 1, groups=2), [(2, 8, 9, 11), (6, 4, 3, 3), (6,)]),
    "conv2d of one image": (F.conv2d, [(3, 9, 11), (6, 3, 1, 1)]),
    "conv3d": (F.conv3d, [(1, 3, 5, 6, 7), (4, 3, 2, 3, 3)]),
    "attention": (F.scaled_dot_product_attention, [(2, 3, 5, 16), (2, 3, 9, 16), (2, 3, 9, 16)]),
    "causal grouped attention": (
        lambda *a: F.scaled_dot_product_attention(*a, is_causal=True, scale=0.1, enable_gqa=True),
        [(1, 4, 30, 8), (1, 2, 40, 8), (1, 2, 40, 8)],
    ),
    "attention whose first query sees nothing": (
        lambda *a: F.scaled_dot_product_attention(*a, torch.ones(5, 5).tril(-1) > 0),
        [(2, 3, 5, 16)] * 3,
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_results_layouts_and_gradients_are_pytorchs(case, calls):
    function, shapes = CASES[case]
    narrow = [randn(*shape).requires_grad_() for shape in shapes]
    exact = [x.detach().double().requires_grad_() for x in narrow]
    actual, expected = function(*narrow), function(*exact)
    assert len(calls) == 1
    assert_right(actual, expected)
    assert actual.is_contiguous()
    weights = randn(*actual.shape)
    actual.backward(weights)
    expected.backward(weights.double())
    for x, y in zip(narrow, exact, strict=True):
        assert (x.grad - y.grad).norm() < 0.01 * y.grad.norm()


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))))
@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("size", [1, 3])
@pytest.mark.parametrize("filter_order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_convolution_has_the_layout_that_pytorch_chooses(order, batch, size, filter_order, calls):
    x = torch.empty_permuted((batch, 4, 12, 12), order, dtype=torch.bfloat16).fill_(1)
    w = torch.empty_permuted((8, 4, size, size), filter_order, dtype=torch.bfloat16).fill_(1)
    assert F.conv2d(x, w).stride() == F.conv2d(x.float(), w.float()).stride()
    assert len(calls) == 1


def test_other_cases_go_to_pytorch(calls):
    a = torch.ones(2, 2, dtype=torch.bfloat16)
    assert (a.float() @ a.float()).tolist() == [[2, 2]] * 2
    assert torch.addmm(a, a, a, beta=3, alpha=2).tolist() == [[7, 7]] * 2
    assert (a[:, :0] @ a[:0]).tolist() == [[0, 0]] * 2
    assert F.conv_transpose1d(a[None], a[..., None]).tolist() == [[[2, 2]] * 2]
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        torch.mm(a, a[:1])
    with pytest.raises(RuntimeError):
        torch.bmm(a[None], a.expand(3, 2, 2))
    assert calls == []


def test_a_negated_view_is_read_as_such():
    a = randn(4, 4)
    assert_right(torch._neg_view(a) @ a, -a.double() @ a.double())


def test_pytorchs_number_of_threads_is_used(calls):
    before = torch.get_num_threads()
    for threads in (1, 2):
        torch.set_num_threads(threads)
        torch.mm(randn(2, 2), randn(2, 2))
    torch.set_num_threads(before)
    assert calls == [1, 2]


def test_disable_undoes_enable(calls):
    assert anybf16.torch.enable(force=True)
    anybf16.torch.disable()
    anybf16.torch.disable()
    assert (torch.ones(1, 3).bfloat16() @ torch.ones(3, 1).bfloat16()).item() == 3
    assert not anybf16.torch.is_enabled()
    assert calls == []


def test_a_cpu_with_matrix_units_is_left_alone(monkeypatch):
    anybf16.torch.disable()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": True})
    monkeypatch.setattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", lambda: True)
    assert not anybf16.torch.enable()
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": False})
    assert anybf16.torch.enable()


def test_the_manuals_example_runs():
    code = (ROOT / "docs/pytorch.md").read_text().split("```python\n")[1].split("```")[0]
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_result_is_computed_in_pytorchs_memory_with_no_copy_of_ours(calls):
    image = randn(1, 4, 64, 64)
    channels_last = image.contiguous(memory_format=torch.channels_last)
    q = randn(1, 64, 64, 16)
    limit = anybf16.get_memory_limit()
    anybf16.set_memory_limit(100_000)  # Each result is larger.
    try:
        F.linear(randn(512, 4), randn(512, 4), randn(512))
        torch.bmm(randn(2, 256, 4), randn(2, 4, 256))
        F.conv2d(image, randn(64, 4, 1, 1))
        F.conv2d(channels_last, randn(64, 4, 2, 2))
        F.scaled_dot_product_attention(q, q, q)
    finally:
        anybf16.set_memory_limit(limit)
    assert len(calls) == 5
