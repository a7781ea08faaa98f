"""PyTorch's exports of recurrent networks, sampling, spectra and boxes, against ONNX Runtime."""

import numpy as np
import pytest
from published_files import EXPORTS
from single_nodes import in_onnxruntime
from support import session

pytest.importorskip("torchvision")


@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", EXPORTS)
def test_exports_agree_with_onnxruntime(name, dynamo, tmp_path):
    path, feeds = EXPORTS[name](tmp_path, dynamo=dynamo)
    for got, want in zip(session(path).run(None, feeds), in_onnxruntime(path, feeds), strict=True):
        np.testing.assert_allclose(
            got, want, atol=1e-4 * np.abs(want).max() if want.dtype.kind == "f" else 0, strict=True
        )
