"""PyTorch's exports of recurrent networks, sampling, spectra and boxes, against ONNX Runtime."""

import anybf16
import numpy as np
import pytest
from published_files import EXPORTS
from single_nodes import in_onnxruntime
from support import session

torch = pytest.importorskip("torch")
pytest.importorskip("torchvision")


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", EXPORTS)
def test_exports_agree_with_onnxruntime(name, dynamo, tmp_path):
    path, feeds = EXPORTS[name](tmp_path, dynamo=dynamo)
    for got, want in zip(session(path).run(None, feeds), in_onnxruntime(path, feeds), strict=True):
        np.testing.assert_allclose(
            got, want, atol=1e-4 * np.abs(want).max() if want.dtype.kind == "f" else 0, strict=True
        )


@pytest.mark.filterwarnings("ignore")
def test_the_old_exporters_cast_to_complex_is_explained(tmp_path):
    class Attention(torch.nn.Module):
        def forward(self, x):
            return torch.nn.functional.scaled_dot_product_attention(x, x, x, scale=0.3)

    x = torch.ones(1, 2, 4, 8, dtype=torch.bfloat16)
    torch.onnx.export(
        Attention(), (x,), tmp_path / "model.onnx", dynamo=False, do_constant_folding=False
    )
    with pytest.raises(anybf16.Error, match="old exporter writes it by mistake for attention"):
        session(tmp_path / "model.onnx")
