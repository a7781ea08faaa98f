"""Writes the fuzzers' first inputs into FOLDER/files, FOLDER/importer and FOLDER/shapes."""

import io
import json
import sys
from collections import Counter
from pathlib import Path

import anybf16
import numpy as np
import onnx
import safetensors.numpy
from onnx.backend.test.loader import load_model_tests

sys.path.append(str(Path(__file__).parents[1] / "python"))
from support import ROOT, normal, parse


def files():
    for dtype in ("bfloat16", ">f8", "int16", "bool"):
        x = np.arange(6).reshape(2, 3).astype(dtype)
        for version in ((1, 0), (3, 0)):
            np.lib.format.write_array(file := io.BytesIO(), x.T, version)
            yield b"n" + file.getvalue()
        np.savez_compressed(file := io.BytesIO(), x=x, y=x.T)
        yield b"z" + file.getvalue()
        if x.dtype.isnative:
            yield b"s" + safetensors.numpy.save({"x": x, "y": x}, {"key": "value"})
            yield b"p" + onnx.numpy_helper.from_array(x).SerializeToString()
    yield (
        b"p"
        + onnx.helper.make_tensor("x", onnx.TensorProto.INT4, [3], [1, 2, 3]).SerializeToString()
    )
    yield b"p" + onnx.numpy_helper.from_array(np.zeros(600, "float32")).SerializeToString()
    rope = dict(factor=4, low_freq_factor=1, high_freq_factor=4, short_factor=[1], long_factor=[2])
    for kind in anybf16.supported_architectures():
        yield b"c" + json.dumps({"model_type": kind}).encode()
    for variant in ("dynamic", "llama3", "longrope", "yarn"):
        config = dict(model_type="llama", head_dim=2, rope_scaling=rope | {"type": variant})
        yield b"c" + json.dumps(config).encode()
    yield from (b"t-1.25e-3", b"t0x1.8p3", b"tnan", b"tinfinity", b"eij,...jk,kl->...il", b"eii")


def node_tests():
    """ONNX's tests, with their inputs as initializers. Few are function bodies spelled out."""
    counts = Counter()
    for case in sorted(load_model_tests(kind="node"), key=lambda case: case.name):
        model = onnx.load(f"{case.model_dir}/model.onnx")
        try:
            anybf16.InferenceSession(model.SerializeToString())
        except anybf16.Error:
            continue
        if not all(info.type.HasField("tensor_type") for info in model.graph.input):
            continue
        kind = "expanded" if "expanded" in case.name else model.graph.node[0].op_type
        counts[kind] += 1
        for i, info in enumerate(model.graph.input):
            tensor = onnx.load_tensor(f"{case.model_dir}/test_data_set_0/input_{i}.pb")
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(tensor), info.name)
            )
        del model.graph.input[:]
        for info in model.graph.output:
            info.ClearField("type")
        if model.ByteSize() < 16_000 and (kind != "expanded" or counts[kind] % 20 == 0):
            yield model


def own_models():
    rng = np.random.default_rng(0)

    def bf16(*shape):
        return normal(rng, *shape)

    def model(nodes, *operands, functions=""):
        graph = f"g () => (y) {{ {nodes} }} {functions}"
        return parse(graph, **dict(zip("abcdefghi", operands, strict=False)))

    x, cache, angles, data = (
        bf16(1, 3, 32),
        bf16(1, 2, 2, 16),
        bf16(8, 8),
        np.full((4, 16), 7, "uint8"),
    )
    ours = "y = com.microsoft."
    yield model("p = MatMul(a, b) q = MatMul(a, c) y = Mul(p, q)", x, bf16(32, 5), bf16(32, 5))
    yield model("t = Transpose(b) r = Gather(b, a) y = MatMul(r, t)", np.array([1, 0]), bf16(3, 8))
    yield model(
        "y = Loop(a, b, c) <body = step (int64 i, bool go, bfloat16[] s) => (bool go, bfloat16[] t) { t = Add(s, c) }>",
        np.array(3),
        np.array(True),
        x,
    )
    yield model("y = MatMul(a, b)", bf16(1, 256), bf16(256, 256))
    yield model("y = Attention <is_causal = 1> (a, b, c)", cache, cache, cache)
    yield model("y = Conv <group = 2, pads = [1, 1, 1, 1]> (a, b)", cache, bf16(2, 1, 3, 3))
    yield model(
        ours + "MatMulNBits <K = 32, N = 4, block_size = 32> (a, b, c, d)",
        x,
        data,
        bf16(4),
        data[:, 0],
    )
    yield model(
        ours + "GatherBlockQuantized <block_size = 32> (a, b, c)", data, np.array([1]), bf16(4, 1)
    )
    yield model(
        ours + "MultiHeadAttention <num_heads = 2> (a, a, a, b, c, d, e, e)",
        x,
        bf16(96),
        np.ones((1, 5), "int32"),
        bf16(1, 2, 3, 5),
        cache,
    )
    yield model(
        ours
        + "GroupQueryAttention <num_heads = 2, kv_num_heads = 2, do_rotary = 1, local_window_size = 2> (a, a, a, b, b, c, d, e, e)",
        x,
        cache,
        np.array([4], "int32"),
        np.array(5, "int32"),
        angles,
    )
    yield model(ours + "RotaryEmbedding (a, b, c, c)", x, np.array([[0, 1, 2]]), angles)
    yield model(ours + "SkipSimplifiedLayerNormalization (a, a, b, b)", x, bf16(32))
    levels, scale, zero = data[:, :8], np.float32(0.5), np.uint8(3)
    yield model("y = RandomNormalLike <seed = 1.0> (a)", x)
    yield model("y = Multinomial <seed = 1.0, sample_size = 3> (a)", angles)
    yield model("y = DFT(a, b)", bf16(1, 70, 2), np.array(257))
    yield model(
        "s = SplitToSequence(a, b) t = SequenceInsert(s, a, c) u = SequenceErase(t, c) y = ConcatFromSequence <axis = 0> (u)",
        angles,
        np.array(3),
        np.array(1),
    )
    yield model(
        "s = SequenceConstruct(a, b) t = SequenceMap(s, a) <body = f (float[] p, float[] q) => (float[] r) { r = Add(p, q) }> y = SequenceAt(t, c)",
        x,
        x,
        np.array(1),
    )
    yield model(
        ours + "Attention <num_heads = 2> (a, b, c, d, e)",
        x,
        bf16(32, 24),
        bf16(24),
        np.int32([4, 1]),
        bf16(2, 1, 2, 2, 4),
    )
    yield model(
        ours + "EmbedLayerNormalization (a, a, b, b, b, c, c, a)",
        np.int32([[1, 0]]),
        angles,
        bf16(8),
    )
    yield model(ours + "SkipLayerNormalization (a, a, b, b, b)", x, bf16(32))
    yield model(ours + "BiasSplitGelu (a, b)", x, bf16(32))
    yield model(ours + "FusedMatMul <transBatchA = 1, transB = 1, alpha = 0.5> (a, a)", x)
    yield model(
        ours + 'FusedConv <activation = "Clip", activation_params = [0.0, 1.0]> (a, b)',
        cache,
        bf16(2, 2, 1, 3),
    )
    yield model(
        ours + "DynamicQuantizeMatMul (a, b, c, d, e)", bf16(3, 4), levels, scale, zero, bf16(8)
    )
    yield model(
        ours + "QGemm <transB = 1> (a, b, c, a, b, c, d, b, c)",
        levels,
        scale,
        zero,
        np.int32([1, 2, 3, 4]),
    )
    yield model(ours + "QLinearConcat <axis = 0> (b, c, a, b, c, a, b, c)", levels, scale, zero)
    yield model(ours + "QLinearAdd (a, b, c, a, b, c, b, c)", levels, scale, zero)
    yield model(
        ours + 'DynamicQuantizeLSTM (a, b, c, "", "", "", "", "", d, e, d, e)',
        bf16(3, 1, 4),
        data[None],
        data[None],
        scale[None],
        zero[None],
    )
    yield model(
        "y = local.F <k = 16> (a)",
        x,
        functions='<domain: "local", opset_import: ["" : 23]> F <k> (x) => (y) { t = Tanh(x) y = Cast <to: int = @k> (t) }',
    )
    yield onnx.parser.parse_model((ROOT / "tests/models/f16_hazards.onnxtxt").read_text())


def in_bf16(model):
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            values = onnx.numpy_helper.to_array(tensor).astype("bfloat16")
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return model.SerializeToString()


def main():
    models = [*node_tests(), *own_models()]
    seeds = {"files": list(files()), "shapes": [model.SerializeToString() for model in models]}
    seeds["importer"] = [in_bf16(model) for model in models]
    for name, inputs in seeds.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for i, content in enumerate(inputs):
            (folder / f"seed-{i}").write_bytes(content)


if __name__ == "__main__":
    main()
