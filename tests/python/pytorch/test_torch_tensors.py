"""PyTorch tensors in and out. `make test-torch` runs these in an environment that has PyTorch."""

import subprocess
import sys

import anybf16
import numpy as np
import pytest
from support import MODELS, read_tensors, wide

torch = pytest.importorskip("torch")


def test_tensors_give_tensors():
    a = torch.nn.Parameter(torch.arange(12.0).reshape(3, 4).bfloat16())
    result = anybf16.matmul(a.T, a)
    assert result.dtype == torch.bfloat16
    assert torch.equal(result, (a.T.double() @ a.double()).bfloat16())
    assert torch.equal(anybf16.cast(a, torch.int32), a.int())
    assert anybf16.greater(a[:0], 1).shape == (0, 4)


def test_out_is_written_in_place():
    x = torch.ones(4, 6, dtype=torch.bfloat16)
    view = x[:, ::2]
    assert anybf16.add(view, 2, out=view) is view
    assert x[0].tolist() == [3, 1] * 3


# Each copies positive values, of the shape that `full` gives, to `out`.
WRITERS = {
    "unary": lambda x, out: anybf16.abs(x, out=out),
    "binary": lambda x, out: anybf16.multiply(x, 1, out=out),
    "fma": lambda x, out: anybf16.fma(x, 1, 0, out=out),
    "cast": lambda x, out: anybf16.cast(x, x.dtype, out=out),
    "reduction": lambda x, out: anybf16.sum(x[None], 0, out=out),
    "cumsum": lambda x, out: anybf16.cumsum(x, 0, out=out),
    "matmul": lambda x, out: anybf16.matmul(x, torch.eye(2).bfloat16(), out=out),
    "conv2d": lambda x, out: anybf16.conv2d(x, full(1, (1, 1, 1, 1)), out=out),
}


def full(value, shape=(1, 1, 2, 2)):
    return torch.full(shape, value, dtype=torch.bfloat16)


@pytest.mark.parametrize("writer", WRITERS)
def test_autograd_sees_that_out_changed_a_tensor_which_it_saved(writer):
    weight, saved = full(1).requires_grad_(), full(3)
    loss = (weight * saved).sum()
    WRITERS[writer](full(2), saved[:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_only_a_call_that_writes_changes_the_version():
    x, out = full(3), full(0)
    anybf16.exp(x)
    with pytest.raises(anybf16.Error, match="out must be"):
        anybf16.exp(x[0], out=out)
    assert (x._version, out._version) == (0, 0)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_out_is_refused_where_pytorchs_is():
    def check(out, message):
        before = out.clone()
        with pytest.raises(anybf16.Error, match=message):
            anybf16.abs(full(2), out=out)
        assert torch.equal(out, before)
        with pytest.raises(RuntimeError):
            torch.abs(full(1), out=out)

    leaf = full(1).requires_grad_()
    for out in (leaf, leaf[:], leaf * 1):
        check(out, "out requires grad")
    with torch.inference_mode():
        inferred = full(1)
    check(inferred, "out is an inference tensor")
    check(torch._efficientzerotensor(1, 1, 2, 2, dtype=torch.bfloat16), "out has no memory")
    with torch.autograd.forward_ad.dual_level():
        check(torch.autograd.forward_ad.make_dual(full(1), full(1)), "forward-mode tangent")
        assert (anybf16.abs(full(2), out=full(1)) == 2).all()

    with torch.no_grad():
        assert (anybf16.add(leaf, 1, out=leaf) == 2).all()
    with torch.inference_mode():
        assert (anybf16.add(inferred, 1, out=inferred) == 2).all()


def unaligned(x):
    memory = torch.frombuffer(bytearray(x.nbytes + 1), dtype=x.dtype, offset=1)
    return memory.view(x.shape).copy_(x)


# Each gives the values of x in a tensor whose memory cannot simply be read.
DISGUISES = {"negated view": lambda x: torch._neg_view(-x), "unaligned": unaligned}


@pytest.mark.parametrize("disguise", DISGUISES)
def test_every_argument_is_read_by_its_values(disguise):
    x = torch.tensor([[[[1, -2], [3, 0.5]]]]).bfloat16()
    calls = [
        (anybf16.exp, 1),
        (anybf16.subtract, 2),
        (anybf16.fma, 3),
        (anybf16.max, 1),
        (anybf16.softmax, 1),
        (anybf16.matmul, 2),
        (lambda x: anybf16.cast(x, torch.float32), 1),
        (lambda x: anybf16.modf(x)[1], 1),
        (lambda x: anybf16.to_device(x, "cpu"), 1),
        (lambda x, w, bias: anybf16.conv2d(x, w, bias[0, 0, 0, :1]), 3),
    ]
    for function, count in calls:
        for position in range(count):
            arguments = [DISGUISES[disguise](x) if i == position else x for i in range(count)]
            assert torch.equal(function(*arguments), function(*[x] * count))
    assert anybf16.to_string(DISGUISES[disguise](x)[0, 0, 0, 1]) == "-2"


def test_the_imaginary_part_of_a_conjugate_is_negative():
    assert anybf16.cast(torch.tensor([1 + 2j]).conj().imag, torch.bfloat16).item() == -2


def test_a_tensor_of_zeros_needs_no_memory():
    zeros = torch._efficientzerotensor(4, dtype=torch.bfloat16)
    assert anybf16.add(zeros, 1).tolist() == [1] * 4
    assert anybf16.add(zeros[1:], 1).tolist() == [1] * 3


@pytest.mark.parametrize("writer", WRITERS)
def test_out_may_be_a_negated_view(writer):
    memory = full(-3)
    view = torch._neg_view(memory)
    assert (WRITERS[writer](view, view) == 3).all()
    assert (WRITERS[writer](full(2), view) == 2).all()
    assert (memory == -2).all()


def test_out_leaves_a_lazy_clone_alone():
    x = full(1)
    clone = x._lazy_clone()
    anybf16.add(x, 1, out=x)
    assert (x == 2).all()
    assert (clone == 1).all()


class Doubled(torch.Tensor):
    """Its operators see twice what its memory holds."""

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        with torch._C._DisableTorchDispatch():
            return function(*(2 * x if isinstance(x, cls) else x for x in args), **(kwargs or {}))


def with_freed_storage(x):
    view = x[1:]
    x.untyped_storage().resize_(0)
    return view


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f, x: f(torch.Tensor._make_subclass(Doubled, x)), "Doubled need not keep"),
        (lambda f, x: f(with_freed_storage(x)), "has no memory"),
        (lambda f, x: torch.func.functionalize(lambda x: f(x[1:]))(x), "has no memory"),
        (lambda f, x: torch.vmap(f)(x), "must be dense and have memory"),
        (lambda f, x: torch.func.grad(f)(x), "must be dense and have memory"),
        (lambda f, x: f(x.to_sparse()), "must be dense"),
        (lambda f, x: f(torch.nested.nested_tensor([x, x[1:]])), "must be dense"),
        (lambda f, x: f(x.to("meta")), "have memory of their own: .* meta"),
    ],
)
def test_a_tensor_whose_values_are_not_in_its_memory_is_refused(use, message):
    for function in (anybf16.exp, lambda out: anybf16.exp(np.ones(2, np.float32), out=out)):
        with pytest.raises(anybf16.Error, match=message):
            use(function, torch.ones(3))


@pytest.mark.parametrize("disguise", [torch.clone, *DISGUISES.values()])
def test_a_model_fed_tensors_returns_tensors(disguise):
    model = anybf16.InferenceSession(MODELS / "resnet" / "model.onnx")
    ((name, pixels),) = read_tensors(MODELS / "resnet" / "test_data_set_0", "input").items()
    (logits,) = model.run(None, {name: disguise(torch.from_numpy(wide(pixels)).bfloat16())})
    assert logits.tolist() == wide(model.run(None, {name: pixels})[0]).tolist()


@pytest.mark.parametrize("modules", ["anybf16, torch", "torch, anybf16"])
def test_either_can_be_imported_first(modules):
    code = f"""import {modules}
anybf16.InferenceSession({str(MODELS / "resnet" / "model.onnx")!r})
anybf16.torch.enable(force=True)
x = torch.ones(200, 200, dtype=torch.bfloat16)
assert (x @ x == 200).all()"""
    subprocess.run([sys.executable, "-c", code], check=True)
