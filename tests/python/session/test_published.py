"""Published ONNX files against ONNX Runtime. `make test-published` downloads and tests them."""

import os

import anybf16
import numpy as np
import pytest
from published_files import FILES
from single_nodes import in_onnxruntime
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


def spectrogram(wave):
    frames = np.lib.stride_tricks.sliding_window_view(wave[0], 1024)[::256]
    return np.abs(np.fft.rfft(frames * np.hanning(1024)))


def test_kokoro(tmp_path):
    """It takes the phases of bins that hold only rounding error, so only loudnesses can agree."""
    ours, theirs, _ = outputs("Kokoro", tmp_path)
    assert ours.shape == theirs.shape
    print(relative_error(spectrogram(ours), spectrogram(theirs)))
    assert relative_error(spectrogram(ours), spectrogram(theirs)) < 0.1


def test_quantised_kokoro(tmp_path):
    """The length of a phoneme may round the other way, so the spectra are those of the whole."""
    ours, theirs, _ = outputs("Kokoro, quantised", tmp_path)
    print(ours.size, theirs.size, relative_error(*(spectrogram(x).mean(0) for x in (ours, theirs))))
    assert ours.size == pytest.approx(theirs.size, rel=0.05)
    assert relative_error(*(spectrogram(x).mean(0) for x in (ours, theirs))) < 0.15
