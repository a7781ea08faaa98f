"""The operators of published language models: against ONNX Runtime in f32, and against their
specifications in bf16."""

import itertools

import anybf16
import ml_dtypes
import numpy as np
import pytest
from single_nodes import assert_as_in_onnxruntime, one_node
from support import BF16, assert_same_bits, normal, run, to_bf16, wide

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def reseed():
    rng.bit_generator.state = np.random.default_rng(0).bit_generator.state


def f32(*shape):
    """Values that bf16 holds exactly."""
    return normal(rng, *shape).astype(np.float32)


def packed(values, bits):
    """Along the last axis, the first of a pair in the low half of its byte."""
    if bits == 8:
        return values.astype(np.uint8)
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, values.shape[-1] % 2)])
    return (values[..., ::2] | values[..., 1::2] << 4).astype(np.uint8)


@pytest.mark.parametrize(
    ("bits", "zeros"), [(4, None), (4, "packed"), (4, "float"), (8, None), (8, "packed")]
)
@pytest.mark.parametrize(
    ("rows", "k", "n", "block"), [(1, 96, 64, 32), (7, 300, 131, 128), (9, 40, 5, 16)]
)
def test_matmul_n_bits(bits, zeros, rows, k, n, block):
    blocks = -(-k // block)
    weights = packed(rng.integers(0, 2**bits, (n, blocks, block)), bits)
    points = rng.integers(0, 2**bits, (n, blocks))
    zero_points = {None: None, "packed": packed(points, bits), "float": np.float32(points / 2)}[
        zeros
    ]
    inputs = [f32(2, rows, k), weights, f32(n, blocks), zero_points, None, f32(n)]
    assert_as_in_onnxruntime(
        "com.microsoft.MatMulNBits", inputs, 1, (1, 2, 3, 5), K=k, N=n, bits=bits, block_size=block
    )


@pytest.mark.parametrize("scale_type", [BF16, np.float16, np.float32])
def test_matmul_n_bits_adds_in_the_promised_order_at_any_accuracy_level(scale_type):
    a, scales = f32(6, 4, 32), f32(70, 4).astype(scale_type)
    weights = rng.integers(0, 16, (70, 4, 32))
    total = np.zeros((6, 70), np.float32)
    for block in range(4):
        chain = np.zeros_like(total)
        for k in range(32):
            chain = np.float32(np.outer(wide(a[:, block, k]), weights[:, block, k] - 8) + chain)
        total = np.float32(wide(chain) * wide(scales[:, block]) + total)
    for rows in (1, 6):
        inputs = [a.reshape(6, -1)[:rows], packed(weights, 4), scales]
        model, feeds = one_node(
            "com.microsoft.MatMulNBits",
            inputs,
            1,
            (1, 2),
            K=128,
            N=70,
            block_size=32,
            accuracy_level=4,
        )
        assert_same_bits(run(model, **feeds)[0], total[:rows])


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8])
@pytest.mark.parametrize("axis", [0, 1])
def test_blockwise_dequantize_linear(dtype, axis):
    blocks = (2, 7) if axis == 0 else (5, 3)
    x, zeros = (rng.integers(-8, 8, shape).astype(dtype) for shape in ((5, 7), blocks))
    assert_as_in_onnxruntime(
        "DequantizeLinear", [x, f32(*blocks), zeros], 1, (0, 2), axis=axis, block_size=3
    )


@pytest.mark.parametrize("with_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits"), [(ml_dtypes.int4, 4), (ml_dtypes.uint4, 4), (np.uint8, 4), (np.uint8, 8)]
)
def test_gather_block_quantized(dtype, bits, with_zeros):
    values = (rng.integers(0, 2**bits, shape) for shape in ((9, 48), (9, 3)))
    data, zeros = (packed(v, bits) if dtype == np.uint8 else v.astype(dtype) for v in values)
    inputs = [data, np.array([[8, 0, -2]]), f32(9, 3), zeros if with_zeros else None]
    assert_as_in_onnxruntime(
        "com.microsoft.GatherBlockQuantized", inputs, 1, (0, 2, 3), bits=bits, block_size=16
    )


@pytest.mark.parametrize("with_bias", [False, True])
def test_the_simplified_norms(with_bias):
    x, skip, gamma = f32(2, 3, 40), f32(2, 3, 40), f32(40)
    assert_as_in_onnxruntime("SimplifiedLayerNormalization", [x, gamma], epsilon=1e-3)
    inputs = [x, skip, gamma, f32(40) if with_bias else None]
    assert_as_in_onnxruntime(
        "com.microsoft.SkipSimplifiedLayerNormalization", inputs, ["y", "", "", "sum"], epsilon=1e-3
    )


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [[4], [[1, 5, 2], [0, 1, 2]]])
@pytest.mark.parametrize(
    ("shape", "pairs", "how"),
    [
        ((2, 3, 32), 4, {}),
        ((2, 4, 3, 8), 4, {}),
        ((2, 3, 32), 2, {"num_heads": 4, "rotary_embedding_dim": 4}),
    ],
)
def test_rotary_embedding(shape, pairs, how, positions, interleaved):
    inputs = [f32(*shape), np.array(positions), f32(9, pairs), f32(9, pairs)]
    assert_as_in_onnxruntime(
        "com.microsoft.RotaryEmbedding", inputs, interleaved=interleaved, **how
    )


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", [None, [7, 5], [[1] * 7, [1, 0] + [1] * 5]])
@pytest.mark.parametrize("with_bias", [False, True])
def test_multi_head_attention(with_bias, mask, causal):
    inputs = [f32(2, 3, 32) for _ in range(3)] + [f32(96) if with_bias else None]
    inputs += [mask and np.int32(mask), f32(1, 4, 3, 7), f32(2, 4, 4, 8), f32(2, 4, 4, 8)]
    assert_as_in_onnxruntime(
        "com.microsoft.MultiHeadAttention",
        inputs,
        3,
        num_heads=4,
        unidirectional=causal,
        rounds_once=not with_bias,
    )


@pytest.mark.parametrize("is_packed", [False, True])
@pytest.mark.parametrize(
    "how", [{}, {"do_rotary": 1}, {"local_window_size": 3, "softcap": 2.0, "scale": 0.5}], ids=str
)
@pytest.mark.parametrize(
    ("new", "held", "lengths"),
    [(5, 0, [5, 5]), (1, 6, [7, 7]), (3, 4, [7]), (1, 6, [7, 4]), (1, 12, [7, 2])],
    ids=["prompt", "token", "further prompt", "uneven", "cache with room"],
)
def test_group_query_attention(new, held, lengths, how, is_packed):
    batch = len(lengths)
    qkv = [f32(batch, new, heads * 16) for heads in (4, 2, 2)]
    # ONNX Runtime clears the unused end of a cache.
    used = (np.arange(held) < np.array(lengths)[:, None] - new)[:, None, :, None]
    inputs = [np.concatenate(qkv, -1), None, None] if is_packed else qkv
    inputs += [f32(batch, 2, held, 16) * used for _ in range(2)]
    inputs += [np.int32(lengths) - 1, np.array(max(lengths), np.int32)]
    if "do_rotary" in how:
        inputs += [
            f(np.arange(128.0).reshape(16, 8)).astype(BF16).astype(np.float32)
            for f in (np.cos, np.sin)
        ]
    assert_as_in_onnxruntime(
        "com.microsoft.GroupQueryAttention",
        inputs,
        3,
        num_heads=4,
        kv_num_heads=2,
        rounds_once="do_rotary" not in how,
        **how,
    )


@pytest.mark.parametrize(
    ("rule", "heads"),
    list(itertools.product(["linear", "gated", "delta", "gated_delta"], [(4, 2), (2, 2), (2, 4)])),
)
@pytest.mark.parametrize("size", [70, 80])
def test_linear_attention(rule, heads, size):
    queries, values = heads
    inputs = [
        f32(2, 5, queries * 8),
        f32(2, 5, min(heads) * 8) / 4,
        f32(2, 5, values * size),
        f32(2, values, 8, size),
    ]
    inputs += [
        -np.abs(f32(2, 5, values)) if "gated" in rule else None,
        np.abs(f32(2, 5, values)) / 2 if "delta" in rule else None,
    ]
    assert_as_in_onnxruntime(
        "com.microsoft.LinearAttention",
        inputs,
        2,
        update_rule=rule,
        q_num_heads=queries,
        kv_num_heads=values,
    )


def test_causal_conv_with_state():
    inputs = [f32(2, 6, 5), f32(6, 1, 4), f32(6), f32(2, 6, 3)]
    assert_as_in_onnxruntime("com.microsoft.CausalConvWithState", inputs, 2, activation="silu")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "weights of 3 bits are not supported"),
        ({"block_size": 24}, "block_size 24 is not a power of 2"),
        ({"N": 9}, r"weights uint8\[8,1,16\] do not hold 32 by 9 values"),
        ({"weight_prepacked": 1}, 'attribute "weight_prepacked" is 1, but only 0 is supported'),
    ],
)
def test_a_malformed_quantised_product_is_refused(change, message):
    inputs = [to_bf16(np.ones((1, 32))), np.zeros((8, 1, 16), np.uint8), f32(8)]
    model, feeds = one_node(
        "com.microsoft.MatMulNBits", inputs, **{"K": 32, "N": 8, "block_size": 32} | change
    )
    with pytest.raises(anybf16.Error, match=message):
        run(model, **feeds)
