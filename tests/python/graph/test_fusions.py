"""Layers as exporters spell them, at sizes that reach the fused kernels.

`run` compares with the separate nodes, bit for bit. NumPy, rounding after each node, checks both.
"""

import anybf16
import numpy as np
import pytest
from support import (
    DEVICE,
    assert_same_bits,
    from_bits,
    normal,
    parse,
    relative_error,
    run,
    scrambled,
    session,
    to_bf16,
    wide,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ZERO = to_bf16(0)
# Infinities, NaNs, a negative zero, a subnormal and the largest number.
SPECIALS = from_bits(0x7F80, 0xFF80, 0x7FC0, 0xFF81, 0x8000, 0x0001, 0x7F7F)


def model_of(nodes, feeds, outputs="bfloat16[] y", shaped=False, **constants):
    def declared(name, x):
        dtype = {"float32": "float"}.get(x.dtype.name, x.dtype.name)
        return f"{dtype}{list(x.shape) if shaped else []} {name}"

    inputs = ", ".join(declared(*feed) for feed in feeds.items())
    return parse(f"g ({inputs}) => ({outputs}) {{ {nodes} }}", **constants)


def spoiled(rng, x):
    x = x.copy("K")
    x.flat[rng.integers(x.size, size=len(SPECIALS))] = SPECIALS
    return x


def rounded(x):
    return wide(to_bf16(x))


def softmax(x, axis=-1):
    weights = np.exp(x - x.max(axis, keepdims=True))
    return weights / weights.sum(axis, keepdims=True)


SCORES = {
    "s = Identity(p)": lambda p, mask: p,
    "s = Add(p, mask)": lambda p, mask: rounded(p + mask),
    "a = Mul(p, half) s = Add(mask, a)": lambda p, mask: rounded(p / 2 + mask),
    "a = Tanh(p) hidden = IsInf(mask) s = Where(hidden, mask, a)": lambda p, mask: np.where(
        np.isinf(mask), mask, rounded(np.tanh(p))
    ),
}
WEIGHTS = [
    "w = Softmax(s)",
    "u = Softmax(s) bad = IsNaN(u) w = Where(bad, zero, u)",
    "f = Cast<to=1>(s) u = Softmax(f) w = Cast<to=16>(u)",
]


@pytest.mark.parametrize("seed", range(48))
def test_attention(seed):
    rng = np.random.default_rng(seed)
    batch = [(), (3,), (2, 3), (2, 1, 2)][rng.integers(4)]
    shared = (*batch[:-1], 1) if batch and seed % 5 == 0 else batch
    queries, keys = rng.choice([1, 2, 13, 50]), rng.choice([1, 7, 64, 301, 530])
    size, value_size = rng.choice([1, 8, 33, 64, 270], 2)
    mask = np.where(
        rng.random([(keys,), (queries, keys), (queries, 1)][seed % 3]) < 0.3, -np.inf, 0
    )
    feeds = {
        "q": to_bf16(wide(normal(rng, *batch, queries, size)) / size**0.5),
        "k": normal(rng, *shared, size, keys),
        "v": normal(rng, *shared, keys, value_size),
        "mask": to_bf16(mask),
    }
    (scores, adjust), weights = list(SCORES.items())[seed % 4], WEIGHTS[seed // 4 % 3]
    nodes = f"p = MatMul(q, k) {scores} {weights} y = MatMul(w, v)"
    model = model_of(nodes, feeds, zero=ZERO, half=to_bf16(0.5))

    (y,) = run(model, **{name: scrambled(rng, x) for name, x in feeds.items()})
    q, k, v, _ = map(wide, feeds.values())
    w = rounded(softmax(adjust(rounded(q @ k), mask)))
    expected = (np.nan_to_num(w) if "IsNaN" in weights else w) @ v
    np.testing.assert_allclose(wide(y), expected, atol=0.04, rtol=0.02, strict=True)
    run(model, **{name: spoiled(rng, x) for name, x in feeds.items()})


def test_a_mask_may_have_more_axes_than_the_scores():
    rng = np.random.default_rng(0)
    shapes = {"q": (9, 8), "k": (8, 70), "v": (70, 8), "mask": (3, 1, 70)}
    feeds = {name: normal(rng, *shape) for name, shape in shapes.items()}
    nodes = "p = MatMul(q, k) s = Add(p, mask) w = Softmax(s) y = MatMul(w, v)"
    (y,) = run(model_of(nodes, feeds), **feeds)
    q, k, v, mask = map(wide, feeds.values())
    assert relative_error(y, softmax(rounded(rounded(q @ k) + mask)) @ v) < 0.01


@pytest.mark.skipif(DEVICE != "cpu", reason="the limit is on main memory")
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_attention_on_4096_tokens_never_holds_a_square(dtype):
    rng, tokens = np.random.default_rng(0), 4096
    shapes = {"q": (1, 1, tokens, 8), "k": (1, 1, 8, tokens), "v": (1, 1, tokens, 8)}
    feeds = {name: normal(rng, *shape).astype(dtype) for name, shape in shapes.items()}
    feeds["padding"] = (np.arange(tokens) < 4000).reshape(1, 1, 1, -1)
    # The mask is made as in an export of BERT.
    nodes = """seen = And(queries, padding) mask = Where(seen, zero, hidden)
        p = MatMul(q, k) s = Add(p, mask) u = Softmax(s) bad = IsNaN(u) w = Where(bad, zero, u)
        y = MatMul(w, v)"""
    numbers = {"zero": np.array(0, dtype), "hidden": np.array(-np.inf, dtype)}
    output = "float[] y" if dtype == "float32" else "bfloat16[] y"
    model = session(
        model_of(nodes, feeds, output, queries=np.ones((1, 1, tokens, 1), bool), **numbers)
    )

    limit = anybf16.get_memory_limit()
    anybf16.set_memory_limit(tokens * tokens - 1)
    try:
        (y,) = model.run(None, feeds)
    finally:
        anybf16.set_memory_limit(limit)
    q, k, v = (wide(feeds[name][0, 0]) for name in "qkv")
    assert relative_error(y[0, 0, ::97], softmax(q[::97] @ k[:, :4000]) @ v[:4000]) < 0.03


EPILOGUES = {
    "y = Add(p, row)": lambda p, row, column, whole: p + row,
    "a = Add(p, row) b = Add(whole, a) y = Relu(b)": lambda p, row, column, whole: np.maximum(
        whole + rounded(p + row), 0
    ),
    "a = Mul(p, column) b = Sigmoid(a) y = Mul(a, b)": lambda p, row, column, whole: (
        p * column / (1 + np.exp(-p * column))
    ),
    "a = Tanh(whole) b = Neg(row) c = Mul(p, a) y = Sub(b, c)": lambda p, row, column, whole: (
        -row - p * np.tanh(whole)
    ),
    "a = Cast<to=1>(p) b = Cast<to=1>(row) c = Mul(a, b) y = Cast<to=16>(c)": lambda p, row, column, whole: (
        p * row
    ),
}


def test_a_batch_norm_a_residual_and_an_activation_follow_a_convolution():
    rng = np.random.default_rng(0)
    statistics = {name: normal(rng, 44) for name in ("scale", "shift", "mean")}
    constants = statistics | {
        "variance": to_bf16(rng.uniform(0.5, 2, 44)),
        "w": normal(rng, 44, 32, 1, 1),
    }
    x, skip = (normal(rng, 2, 9, 11, channels).transpose(0, 3, 1, 2) for channels in (32, 44))
    nodes = """p = Conv(x, w) n = BatchNormalization(p, scale, shift, mean, variance)
        s = Add(n, skip) r = Relu(s) y = Tanh(r)"""
    model = model_of(nodes, {"x": x, "skip": skip}, **constants)
    scale, shift, mean, variance = (wide(v)[:, None, None] for v in list(constants.values())[:4])
    p = np.einsum("oc,bchw->bohw", wide(constants["w"])[..., 0, 0], wide(x))
    expected = np.tanh(
        np.maximum((p - mean) / np.sqrt(variance + 1e-5) * scale + shift + wide(skip), 0)
    )
    assert relative_error(run(model, x=x, skip=skip)[0], expected) < 0.01
    run(model, x=spoiled(rng, x), skip=spoiled(rng, skip))


def check_epilogue(rng, seed, node, x, channel_axis, **constants):
    """`node` makes p from x."""
    (p,) = run(model_of(node, {"x": x}, "bfloat16[] p", **constants), x=x)
    row, column = [1] * p.ndim, list(p.shape)
    row[channel_axis], column[channel_axis] = p.shape[channel_axis], 1
    whole = np.moveaxis(normal(rng, *np.moveaxis(p, channel_axis, -1).shape), -1, channel_axis)
    operands = {"row": normal(rng, *row), "column": normal(rng, *column), "whole": whole}
    nodes, formula = list(EPILOGUES.items())[seed % len(EPILOGUES)]
    feeds = {"x": x} | operands
    model = model_of(f"{node} {nodes}", feeds, **constants)
    (y,) = run(model, **feeds)
    assert relative_error(y, formula(wide(p), *map(wide, operands.values()))) < 0.01
    run(model, **{name: spoiled(rng, value) for name, value in feeds.items()})
    run(model, **{name: scrambled(rng, spoiled(rng, value)) for name, value in feeds.items()})


@pytest.mark.parametrize("seed", range(30))
def test_a_product_with_an_epilogue(seed):
    rng = np.random.default_rng(seed)
    rows, k, n = [(1, 70, 5000), (3, 300, 1500), (200, 33, 77), (65, 1100, 130), (300, 256, 256)][
        seed // 6
    ]
    w = to_bf16(wide(normal(rng, k, n)) / k**0.5)
    if seed % 2:
        check_epilogue(rng, seed, "p = MatMul(x, w)", normal(rng, 2, rows, k), -1, w=w)
    else:
        check_epilogue(
            rng, seed, "p = Gemm(x, w, bias)", normal(rng, rows, k), -1, w=w, bias=normal(rng, n)
        )


@pytest.mark.parametrize("seed", range(20))
def test_a_convolution_with_an_epilogue(seed):
    rng = np.random.default_rng(seed)
    groups, size, outputs = [(1, 3, 40), (1, 1, 70), (2, 3, 66), (16, 3, 16)][seed % 4]
    w = to_bf16(wide(normal(rng, outputs, 16 // groups, size, size)) / 8)
    node = f"p = Conv<group={groups}>(x, w, bias)"
    check_epilogue(rng, seed, node, normal(rng, 2, 16, 17, 15), 1, w=w, bias=normal(rng, outputs))


RMS_NORM = """d = Pow(centred, two) variance = ReduceMean(d, last) shifted = Add(variance, epsilon)
    root = Sqrt(shifted) factor = Reciprocal(root) normal = Mul(centred, factor) p = Cast<to=16>(normal)"""
NORMS = [
    f"centred = Cast<to=1>(x) {RMS_NORM}",
    f"f = Cast<to=1>(x) mean = ReduceMean(f, last) centred = Sub(f, mean) {RMS_NORM}",
]


@pytest.mark.parametrize("seed", range(20))
def test_a_spelled_norm_with_an_epilogue(seed):
    rng = np.random.default_rng(seed)
    x = normal(rng, *[(2, 3, 5), (2, 70, 33), (9, 768), (2, 8200), (700, 8)][seed // 4])
    constants = {"two": np.float32(2), "last": [-1], "epsilon": np.float32(1e-5)}
    (p,) = run(model_of(NORMS[seed % 2], {"x": x}, "bfloat16[] p", **constants), x=x)
    centred = wide(x) - seed % 2 * wide(x).mean(-1, keepdims=True)
    assert relative_error(p, centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 1e-5)) < 0.004
    check_epilogue(rng, seed, NORMS[seed % 2], x, -1, **constants)


@pytest.mark.parametrize("size", [2, 16, 64, 70])
@pytest.mark.parametrize("angles", [(2, 1, 9), (9,), (3, 2, 4, 9)])
def test_a_spelled_rotary_embedding(size, angles):
    rng = np.random.default_rng(size)
    x = normal(rng, 2, 9, 4, size).transpose(0, 2, 1, 3)
    feeds = {"x": x, "cos": normal(rng, *angles, size), "sin": normal(rng, *angles, size)}
    nodes = """a = Slice(x, start, half, last) b = Slice(x, half, end, last) c = Neg(b)
        turned = Concat<axis=-1>(c, a) d = Mul(x, cos) e = Mul(turned, sin) y = Add(d, e)"""
    model = model_of(nodes, feeds, shaped=True, start=[0], half=[size // 2], end=[2**62], last=[3])
    x, cos, sin = map(wide, feeds.values())
    turned = np.concatenate([-x[..., size // 2 :], x[..., : size // 2]], -1)
    assert_same_bits(run(model, **feeds)[0], to_bf16(rounded(x * cos) + rounded(turned * sin)))
    run(model, **{name: spoiled(rng, value) for name, value in feeds.items()})
    run(model, **{name: scrambled(rng, value) for name, value in feeds.items()})


def test_joined_products_keep_their_own_biases():
    rng = np.random.default_rng(0)
    x = normal(rng, 3, 40, 32)
    weights = {f"w{i}": normal(rng, 32, n) for i, n in enumerate([48, 17, 64])}
    biases = {"b0": normal(rng, 48), "b2": normal(rng, 64)}
    nodes = "p = MatMul(x, w0) q = Add(p, b0) k = MatMul(x, w1) r = MatMul(x, w2) v = Add(b2, r)"
    model = model_of(
        nodes, {"x": x}, "bfloat16[] q, bfloat16[] k, bfloat16[] v", **weights, **biases
    )
    for i, y in enumerate(run(model, x=x)):
        assert (
            relative_error(y, wide(x) @ wide(weights[f"w{i}"]) + wide(biases.get(f"b{i}", 0)))
            < 0.01
        )
    run(model, x=spoiled(rng, x))


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
@pytest.mark.parametrize("shape", [(1, 5, 24), (3, 117, 75), (1, 8300, 33)])
def test_a_softmax_of_columns_has_the_bits_of_one_of_rows(shape, dtype):
    rng = np.random.default_rng(0)
    x = spoiled(rng, normal(rng, *shape)).astype(dtype)
    output = "float[] y" if dtype == "float32" else "bfloat16[] y"
    (y,) = run(model_of("y = Softmax<axis=1>(x)", {"x": x}, output), x=x)
    (by_rows,) = run(model_of("y = Softmax(x)", {"x": x}, output), x=x.swapaxes(1, 2).copy())
    assert_same_bits(y, by_rows.swapaxes(1, 2))
    np.testing.assert_allclose(wide(y), softmax(wide(x), 1), rtol=0.01)


def test_runs_of_one_shape_share_an_arena_but_not_their_outputs():
    rng = np.random.default_rng(0)
    # Which branch runs changes what is allocated, and whether `a` is an output.
    model = parse("""g (bfloat16[300,300] x, bool go) => (bfloat16[] y) {
        a = Softmax(x)
        y = If(go) <then_branch = t () => (bfloat16[] r) { b = MatMul(a, x) r = Softmax<axis=0>(b) },
                    else_branch = e () => (bfloat16[] r) { r = Transpose(a) }> }""")
    feeds = [
        {"x": normal(rng, 300, 300), "go": np.array(go)} for go in [True] * 4 + [False, True] * 2
    ]
    repeated = session(model)
    outputs = [repeated.run(None, feed)[0] for feed in feeds]
    for feed, output in zip(feeds, outputs, strict=True):
        assert_same_bits(output, session(model, optimize=False).run(None, feed)[0])
