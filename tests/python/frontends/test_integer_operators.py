"""Products of 8-bit integers, which must be exact, against NumPy's 64-bit integers."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto
from single_nodes import in_onnxruntime, one_node
from support import parse, run


def levels(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max + 1, shape).astype(dtype)


@pytest.mark.parametrize("constants", [(), (1, 3)])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((101, 77), (77, 85)),
        ((2, 3, 7, 300), (300, 16)),
        ((2, 1, 5, 9), (3, 9, 4)),
        ((6,), (6, 3)),
        ((4, 6), (6,)),
        ((3, 0), (0, 2)),
    ],
)
def test_matmul_integer(left, right, constants):
    rng = np.random.default_rng(len(left))
    a, b = levels(rng, np.uint8, *left), levels(rng, np.int8, *right)
    zeros = levels(rng, np.uint8), levels(rng, np.int8, *right[1:][-1:])
    model, feeds = one_node("MatMulInteger", [a, b, *zeros], 1, constants)
    expected = (a.astype(np.int64) - zeros[0]) @ (b.astype(np.int64) - zeros[1])
    np.testing.assert_array_equal(run(model, **feeds)[0], expected.astype(np.int32), strict=True)


def test_sums_past_what_f32_holds_are_exact():
    a, b = np.full((2, 30_001), 255, np.uint8), np.full((30_001, 3), 127, np.int8)
    model, feeds = one_node("MatMulInteger", [a, b, None, np.array(-128, np.int8)])
    assert (run(model, **feeds)[0] == 30_001 * 255 * 255).all()


@pytest.mark.parametrize(
    ("channels", "outputs", "groups"), [(3, 20, 1), (10, 18, 2), (6, 6, 6), (64, 4, 2)]
)
@pytest.mark.parametrize("axes", [1, 2])
def test_conv_integer(channels, outputs, groups, axes):
    rng = np.random.default_rng(channels)
    x = levels(rng, np.uint8, 2, channels, *[11, 9][:axes])
    weights = levels(rng, np.uint8, outputs, channels // groups, *[3, 4][:axes])
    window = dict(strides=[2, 1][:axes], dilations=[1, 2][:axes], pads=[1, 2, 0, 3][: 2 * axes])
    model, feeds = one_node(
        "ConvInteger",
        [x, weights, levels(rng, np.uint8), levels(rng, np.uint8)],
        1,
        (1, 3),
        group=groups,
        **window,
    )
    np.testing.assert_array_equal(
        run(model, **feeds)[0], in_onnxruntime(model, feeds)[0], strict=True
    )


@pytest.mark.parametrize(
    "x", [np.zeros(5), np.arange(1, 50) / 7, -np.arange(1, 50) / 7, np.sin(np.arange(999))]
)
def test_dynamic_quantize_linear(x):
    model, feeds = one_node("DynamicQuantizeLinear", [x.astype(np.float32)], 3)
    for got, want in zip(run(model, **feeds), in_onnxruntime(model, feeds), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("zero", "attribute"), [("z", ""), ('""', f"<output_dtype = {TensorProto.INT4}>")]
)
def test_four_bits_saturate_at_their_own_ends(zero, attribute):
    nodes = f"q = QuantizeLinear {attribute} (x, s, {zero}) y = DequantizeLinear(q, s)"
    model = parse(
        f"g (float[4] x) => (y) {{ {nodes} }}", s=np.float32(0.5), z=np.array(0, ml_dtypes.int4)
    )
    assert run(model, x=np.float32([-9, 0.25, 0.75, 9]))[0].tolist() == [-4, 0, 1, 3.5]
