"""DFT and STFT against NumPy's transforms in f64."""

import numpy as np
import pytest
from single_nodes import exact_in_bf16, in_onnxruntime, one_node
from support import BF16, assert_rounded_once, relative_error, run, wide

# Direct, split once and twice, a short prime, a long one, and a product of two long factors.
LENGTHS = [1, 2, 31, 400, 4096, 251, 257, 2 * 509, 37 * 41]


def as_complex(x):
    return wide(x[..., 0]) + (1j * wide(x[..., 1]) if x.shape[-1] == 2 else 0)


def assert_gives(expected, op, inputs, **attributes):
    parts = (
        np.stack([expected.real, expected.imag], -1)
        if np.iscomplexobj(expected)
        else expected[..., None]
    )
    model, feeds = one_node(op, inputs, **attributes)
    (y,) = run(model, **feeds)
    assert y.shape == parts.shape
    assert relative_error(y, parts) < 1e-6
    model, feeds = one_node(op, [x.astype(BF16) if x.ndim > 0 else x for x in inputs], **attributes)
    assert_rounded_once(run(model, **feeds)[0], parts)


@pytest.mark.parametrize("length", LENGTHS)
@pytest.mark.parametrize(
    ("transform", "parts", "inverse", "onesided"),
    [
        (np.fft.fft, 1, 0, 0),
        (np.fft.fft, 2, 0, 0),
        (np.fft.ifft, 2, 1, 0),
        (np.fft.rfft, 1, 0, 1),
        (np.fft.irfft, 2, 1, 1),
    ],
)
def test_transforms_of_any_length(transform, parts, inverse, onesided, length):
    rng = np.random.default_rng(length)
    x = exact_in_bf16(rng, 2, max(length + rng.integers(-3, 4), 1), 3, parts)
    inputs = [x, np.array(length), np.array(1)]
    assert_gives(
        transform(as_complex(x), length, 1), "DFT", inputs, inverse=inverse, onesided=onesided
    )


@pytest.mark.parametrize(("length", "step", "parts"), [(20, 5, 1), (400, 160, 1), (64, 100, 2)])
def test_frames_with_a_window(length, step, parts):
    rng = np.random.default_rng(length)
    x, window = exact_in_bf16(rng, 2, 1000, parts), exact_in_bf16(rng, length)
    frames = np.lib.stride_tricks.sliding_window_view(as_complex(x), length, 1)[:, ::step] * window
    expected = np.fft.rfft(frames) if parts == 1 else np.fft.fft(frames)
    assert_gives(expected, "STFT", [x, np.array(step), window], onesided=int(parts == 1))


@pytest.mark.parametrize(("bands", "length"), [(80, 400), (8, 16), (40, 1024)])
def test_mel_weights(bands, length):
    numbers = [np.array(bands), np.array(length), np.array(16000), np.float32(20), np.float32(7680)]
    model, feeds = one_node("MelWeightMatrix", [np.asarray(x) for x in numbers])
    np.testing.assert_allclose(
        run(model, **feeds)[0], in_onnxruntime(model, feeds)[0], atol=1e-6, strict=True
    )
