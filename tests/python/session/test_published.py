"""Published ONNX files against ONNX Runtime. `make test-published` downloads and tests them."""

import os

import anybf16
import numpy as np
import onnx
import pytest
from published_files import FILES
from single_nodes import in_onnxruntime, onnxruntime_session
from support import relative_error, session

pytestmark = pytest.mark.skipif(
    "ANYBF16_TEST_PUBLISHED" not in os.environ, reason="it downloads 800 MB"
)


def outputs(name, folder):
    """Ours, ONNX Runtime's, and the feeds."""
    path, feeds = FILES[name](folder)
    return session(path).run(None, feeds)[0], in_onnxruntime(path, feeds)[0], feeds


def least_cosine(ours, theirs, feeds):
    a, b = ((x * feeds["attention_mask"][..., None]).sum(1) for x in (ours, theirs))
    return ((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)).min()


@pytest.mark.parametrize(
    "name", [name for name in FILES if "Kokoro" not in name and "quantised" not in name]
)
def test_files_in_f32(name, tmp_path):
    ours, theirs, _ = outputs(name, tmp_path)
    assert ours.shape == theirs.shape
    assert relative_error(ours, theirs) < 1e-3


@pytest.mark.parametrize("name", ["MiniLM, quantised", "MiniLM, quantised and optimised"])
def test_quantised_embeddings(name, tmp_path):
    """One value that rounds to the other level changes the rounding of all that follows."""
    assert least_cosine(*outputs(name, tmp_path)) > 0.99


def test_embeddings_in_bf16(tmp_path):
    path, feeds = FILES["MiniLM"](tmp_path)
    anybf16.convert(path, tmp_path / "bf16.onnx", "bf16")
    ours = session(tmp_path / "bf16.onnx").run(None, feeds)[0]
    assert least_cosine(ours, in_onnxruntime(path, feeds)[0], feeds) > 0.999


def only_node(model, op):
    (node,) = (node for node in model.graph.node if node.op_type == op)
    return node


def with_output(model, name):
    del model.graph.output[:]
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    return model


def test_kokoro_up_to_its_spectrum_and_from_there_on(tmp_path):
    """It takes the phases of bins that hold only rounding error, so no two whole runs agree."""
    path, feeds = FILES["Kokoro"](tmp_path)
    model = onnx.load(path)
    wave, stft = model.graph.output[0].name, only_node(model, "STFT")
    name = stft.output[0]
    (spectrum,) = in_onnxruntime(with_output(model, name), feeds)
    assert relative_error(session(model).run(None, feeds)[0], spectrum) < 0.01

    model.graph.node.remove(stft)
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    feeds[name] = spectrum
    (expected,) = in_onnxruntime(with_output(model, wave), feeds)
    assert relative_error(session(model).run(None, feeds)[0], expected) < 1e-3


def test_quantised_kokoro_finds_durations_as_well_as_in_onnxruntime(tmp_path):
    """Its waves cannot be compared, since a duration may round the other way."""

    texts = np.pad(np.random.default_rng(1).integers(43, 69, (10, 30)), [(0, 0), (1, 1)])

    def durations(name, load):
        path, feeds = FILES[name](tmp_path)
        model = onnx.load(path)
        loaded = load(with_output(model, only_node(model, "Round").input[0]).SerializeToString())
        return np.stack([loaded.run(None, feeds | {"input_ids": text[None]})[0] for text in texts])

    original = durations("Kokoro", onnxruntime_session)
    theirs = durations("Kokoro, quantised", onnxruntime_session)
    ours = durations("Kokoro, quantised", session)
    assert relative_error(ours, original) < 2 * relative_error(theirs, original)
