"""What ONNX Runtime's optimiser and quantiser write, against ONNX Runtime itself."""

import math

import anybf16
import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from published_files import optimised
from single_nodes import assert_as_in_onnxruntime, exact_in_bf16, in_onnxruntime, one_node
from support import MODELS, parse, read_tensors, relative_error, run, wide

MICROSOFT = "com.microsoft."


def in_f32(name, folder):
    """A test model, and its feeds."""
    anybf16.convert(MODELS / name / "model.onnx", folder / "f32.onnx", "f32")
    feeds = read_tensors(MODELS / name / "test_data_set_0", "input")
    return folder / "f32.onnx", {
        k: x.astype(np.float32) if x.dtype == "bfloat16" else x for k, x in feeds.items()
    }


def assert_agrees(path, feeds, tolerance, operators):
    model = onnx.load(path)
    assert operators <= {node.op_type for node in model.graph.node}
    for got, want in zip(run(model, **feeds), in_onnxruntime(model, feeds), strict=True):
        assert relative_error(got, want) < tolerance


@pytest.mark.parametrize(
    ("name", "operators"), [("bert", {"FusedGemm"}), ("resnet", {"FusedConv"})]
)
def test_optimised_models(name, operators, tmp_path):
    path, feeds = in_f32(name, tmp_path)
    assert_agrees(optimised(path, tmp_path), feeds, 1e-5, operators)


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantised_model(per_channel, tmp_path):
    path, feeds = in_f32("bert", tmp_path)
    quantization.quantize_dynamic(path, path, per_channel=per_channel)
    # A value that rounds to the other level moves all that follows.
    assert_agrees(path, feeds, 0.01, {"MatMulInteger"})
    assert_agrees(
        optimised(path, tmp_path), feeds, 0.01, {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"}
    )


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.left = [feeds]

    def get_next(self):
        return self.left.pop() if self.left else None


@pytest.mark.parametrize(
    ("form", "operators"),
    [
        ("QDQ", {"QuantizeLinear"}),
        (
            "QOperator",
            {
                "QLinearConv",
                "QLinearAdd",
                "QGemm",
                "QLinearSigmoid",
                "QLinearMul",
                "QLinearLeakyRelu",
                "QLinearConcat",
                "QLinearAveragePool",
                "QLinearGlobalAveragePool",
                "QLinearSoftmax",
            },
        ),
    ],
)
def test_a_statically_quantised_model(form, operators, tmp_path):
    rng = np.random.default_rng(0)
    model = parse(
        """g (float[2,3,9,9] x) => (float[2,5] y) {
            a = Conv <pads = [1, 1, 1, 1]> (x, w, b)  s = Sigmoid(a)  m = Mul(a, s)  l = LeakyRelu <alpha = 0.2> (a)
            t = Add(m, l)  c = Concat <axis = 1> (t, a)  p = AveragePool <kernel_shape = [2, 2]> (c)
            e = GlobalAveragePool(p)  f = Flatten(e)  z = Gemm <transB = 1> (f, v, u)  y = Softmax(z) }""",
        17,
        **{
            k: exact_in_bf16(rng, *shape) / 4
            for k, shape in dict(w=(8, 3, 3, 3), b=(8,), v=(5, 16), u=(5,)).items()
        },
    )
    del model.opset_import[1:]
    feeds = dict(x=exact_in_bf16(rng, 2, 3, 9, 9))
    options = dict(
        quant_format=quantization.QuantFormat[form],
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    quantization.quantize_static(model, tmp_path / "model.onnx", Calibration(feeds), **options)
    assert_agrees(tmp_path / "model.onnx", feeds, 0.02, operators)


def test_a_dynamically_quantised_lstm_is_nearer_the_original_than_in_onnxruntime(tmp_path):
    rng = np.random.default_rng(0)
    shapes = [(9, 2, 12), (2, 64, 12), (2, 64, 16), (2, 128)]
    model, feeds = one_node(
        "LSTM",
        [exact_in_bf16(rng, *shape) / 4 for shape in shapes],
        1,
        (1, 2, 3),
        direction="bidirectional",
        hidden_size=16,
    )
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    (exact,) = in_onnxruntime(model, feeds)
    for per_channel in (False, True):
        quantization.quantize_dynamic(
            onnx.ModelProto.FromString(model.SerializeToString()),
            tmp_path / "q.onnx",
            per_channel=per_channel,
        )
        quantised = onnx.load(tmp_path / "q.onnx")
        assert quantised.graph.node[0].op_type == "DynamicQuantizeLSTM"
        assert relative_error(run(quantised, **feeds)[0], exact) < relative_error(
            in_onnxruntime(quantised, feeds)[0], exact
        )


@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        ("Gelu", [(3, 8)], {}),
        ("FastGelu", [(3, 8)], {}),
        ("FastGelu", [(3, 8), (8,)], {}),
        ("BiasGelu", [(3, 8), (8,)], {}),
        ("QuickGelu", [(3, 8)], {}),
        (
            "SkipLayerNormalization",
            [(2, 3, 8), (2, 3, 8), (8,), (8,), (8,)],
            dict(outputs=["y", "", "", "sum"]),
        ),
        ("SkipLayerNormalization", [(2, 3, 8), (3, 8), (8,)], {}),
        ("FusedMatMul", [(2, 5, 3), (2, 4, 5)], dict(transA=1, transB=1, alpha=0.5)),
        ("FusedMatMul", [(3, 2, 5), (4, 2, 5)], dict(transBatchA=1, transBatchB=1, transB=1)),
        ("FusedGemm", [(3, 5), (5, 4), (4,)], dict(activation="LeakyRelu", activation_alpha=0.25)),
        (
            "FusedConv",
            [(1, 2, 5, 5), (3, 2, 3, 3), (3,), (1, 3, 3, 3)],
            dict(activation="Clip", activation_params=[-1.0, 2.0], rounds_once=False),
        ),
    ],
)
def test_fused_operators(op, shapes, options):
    rng = np.random.default_rng(0)
    assert_as_in_onnxruntime(
        MICROSOFT + op, [exact_in_bf16(rng, *shape) for shape in shapes], **options
    )


@pytest.mark.parametrize("mask", [None, [3, 5], [3, 5, 1, 0], [[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]]])
@pytest.mark.parametrize("form", ["plain", "past", "sizes"])
def test_attention_with_its_weights(mask, form):
    rng = np.random.default_rng(0)
    new, columns = 3 if form == "past" else 5, 20 if form == "sizes" else 24
    x, weights, bias = (
        exact_in_bf16(rng, *shape) / 2 for shape in [(2, new, 8), (8, columns), (columns,)]
    )
    past = exact_in_bf16(rng, 2, 2, 2, 2, 4) if form == "past" else None
    scores = exact_in_bf16(rng, 1, 2, 5, 5) if form == "sizes" else None
    options = dict(
        plain={}, past=dict(unidirectional=1, outputs=2), sizes=dict(qkv_hidden_sizes=[8, 8, 4])
    )[form]
    inputs = [x, weights, bias, mask and np.int32(mask), past, scores]
    assert_as_in_onnxruntime(
        MICROSOFT + "Attention", inputs, num_heads=2, rounds_once=False, **options
    )


@pytest.mark.parametrize("whole", [False, True])
def test_embed_layer_normalization(whole):
    rng = np.random.default_rng(0)
    tokens, segments, positions = (rng.integers(n, size=(2, 5), dtype=np.int32) for n in (9, 2, 6))
    words, places, kinds, scale, bias = (
        exact_in_bf16(rng, *s) for s in [(9, 8), (6, 8), (2, 8), (8,), (8,)]
    )
    inputs = [tokens, None, words, places, None, scale, bias]
    if whole:
        inputs = [
            tokens,
            segments,
            words,
            places,
            kinds,
            scale,
            bias,
            np.int32([[1, 1, 0, 0, 0], [1] * 5]),
            positions,
        ]
    assert_as_in_onnxruntime(MICROSOFT + "EmbedLayerNormalization", inputs, 3 if whole else 2)


def test_the_operators_that_it_runs_only_on_a_gpu():
    rng = np.random.default_rng(0)
    x, bias, skip = (exact_in_bf16(rng, *shape) for shape in [(2, 3, 8), (8,), (2, 3, 8)])
    value, gate = np.split(wide(x) + bias, 2, -1)
    gated = value * gate * np.vectorize(math.erfc)(-gate / math.sqrt(2)) / 2
    for op, inputs, expected in [
        ("BiasAdd", [x, bias, skip], wide(x) + bias + skip),
        ("BiasSplitGelu", [x, bias], gated),
    ]:
        model, feeds = one_node(MICROSOFT + op, inputs)
        np.testing.assert_allclose(run(model, **feeds)[0], expected, atol=1e-6)


def test_quantised_attention():
    rng = np.random.default_rng(0)
    x, weights = (
        rng.integers(256, size=(2, 5, 8), dtype=np.uint8),
        rng.integers(256, size=(8, 24), dtype=np.uint8),
    )
    scale, zero = np.array(2**-7, np.float32), np.array(120, np.uint8)
    inputs = [x, weights, exact_in_bf16(rng, 24), scale, scale, np.int32([3, 5]), zero, zero]
    assert_as_in_onnxruntime(MICROSOFT + "QAttention", inputs, num_heads=2, rounds_once=False)


def test_its_own_quantising_of_16_bits():
    inputs = [
        exact_in_bf16(np.random.default_rng(0), 50),
        np.array(2**-14, np.float32),
        np.array(9, np.int16),
    ]
    assert_as_in_onnxruntime(MICROSOFT + "QuantizeLinear", inputs)
    inputs[0] = np.int16([-30000, 0, 77])
    assert_as_in_onnxruntime(MICROSOFT + "DequantizeLinear", inputs)
