"""PyTorch tensors in and out. `make test-torch` runs these in an environment that has PyTorch."""

import subprocess
import sys

import anybf16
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


def test_a_model_fed_tensors_returns_tensors():
    model = anybf16.InferenceSession(MODELS / "resnet" / "model.onnx")
    ((name, pixels),) = read_tensors(MODELS / "resnet" / "test_data_set_0", "input").items()
    (logits,) = model.run(None, {name: torch.from_numpy(wide(pixels)).bfloat16()})
    assert logits.tolist() == wide(model.run(None, {name: pixels})[0]).tolist()


@pytest.mark.parametrize("modules", ["anybf16, torch", "torch, anybf16"])
def test_either_can_be_imported_first(modules):
    code = f"""import {modules}
anybf16.InferenceSession({str(MODELS / "resnet" / "model.onnx")!r})
anybf16.torch.enable(force=True)
x = torch.ones(200, 200, dtype=torch.bfloat16)
assert (x @ x == 200).all()"""
    subprocess.run([sys.executable, "-c", code], check=True)
