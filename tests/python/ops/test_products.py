"""Matmul and convolution: right against f64, and in exactly the promised order."""

import itertools

import anybf16
import numpy as np
import pytest
from support import (
    BF16,
    assert_rounded_once,
    assert_same_bits,
    bits,
    from_bits,
    normal,
    parse,
    run,
    scrambled,
    session,
    to_bf16,
    wide,
)

MATMUL = "g (bfloat16[m, k] a) => (bfloat16[m, n] y) { y = MatMul(a, b) }"


def unrounded_chains(a, b):
    """One f32 FMA chain for each 256 terms, and the chains added in order.

    A product of bf16 is exact in f64, and its sum with an f32 is nearly always so.
    """
    total = None
    with np.errstate(all="ignore"):
        for first in range(0, len(b), 256):
            chain = np.zeros((len(a), b.shape[1]), np.float32)
            for k in range(first, min(first + 256, len(b))):
                chain = (np.outer(wide(a[:, k]), wide(b[k])) + chain).astype(np.float32)
            total = chain if total is None else total + chain
    return total


def fma_chains(a, b):
    return to_bf16(unrounded_chains(a, b))


def in_every_layout(a, b):
    for left, right in itertools.product((a, np.asfortranarray(a)), (b, np.asfortranarray(b))):
        yield anybf16.matmul(left, right)
    yield run(parse(MATMUL, b=b), a=a)[0]


def assert_promised_order(rng, m, k, n):
    # A large term that cancels at the end leaves the f32 rounding errors in view.
    a, b = normal(rng, m, k), normal(rng, k, n)
    a[:, 0], b[0] = 256, 256
    a[:, -1], b[-1] = -256, 256
    expected = fma_chains(a, b)
    for result in in_every_layout(a, b):
        assert_same_bits(result, expected)


@pytest.mark.parametrize("seed", range(40))
def test_matmul_adds_in_the_promised_order_in_every_layout(seed):
    rng = np.random.default_rng(seed)
    m = rng.choice([1, 2, 3, 4, 6, 7, 12, 13, 50, 77])
    k = rng.choice([1, 2, 31, 64, 255, 257, 513, 1100, 2311])
    n = rng.choice([1, 2, 15, 16, 33, 64, 129, 300])
    assert_promised_order(rng, m, k, n)


@pytest.mark.parametrize("k", [5, 256, 531, 960, 1031])
@pytest.mark.parametrize("n", [1, 3, 14, 41])
def test_one_row_by_few_columns_adds_in_the_promised_order(k, n):
    assert_promised_order(np.random.default_rng(k), 1, k, n)


@pytest.mark.parametrize("exponents", [(-130, 0), (0, -130), (-64, -64), (-60, -55), (-52, -52)])
def test_matmul_keeps_subnormal_operands_and_sums(exponents):
    rng = np.random.default_rng(0)
    a, b = (to_bf16(np.ldexp(rng.standard_normal((40, 40)), e)) for e in exponents)
    expected = fma_chains(a, b)
    assert bits(expected).any()
    for result in in_every_layout(a, b):
        assert_same_bits(result, expected)


def test_matmul_gives_the_canonical_nan():
    a = np.tile(from_bits(0xFFC1, 0x3F80, 0x7F80), (20, 1))
    for result in in_every_layout(a, np.zeros((3, 40), BF16)):
        assert (bits(result) == 0x7FC0).all()


@pytest.mark.parametrize(("k", "n"), [(1500, 700), (1031, 533), (150, 70)])
def test_a_row_has_the_same_bits_alone_as_among_others(k, n):
    rng = np.random.default_rng(0)
    a, b = normal(rng, 64, k), normal(rng, k, n)
    together = anybf16.matmul(a, b)
    for rows in (slice(0, 1), slice(4, 6), slice(17, 20), slice(30, 37), slice(63, 64)):
        for result in in_every_layout(a[rows], b):
            assert_same_bits(result, together[rows])


@pytest.mark.parametrize(
    "shapes",
    [
        ((7,), (7,)),
        ((7,), (3, 7, 5)),
        ((2, 3, 7), (7,)),
        ((2, 1, 4, 7), (3, 7, 5)),
        ((5, 4, 7), (1, 1, 7, 40)),
        ((0, 7), (7, 5)),
        ((4, 0), (0, 5)),
        ((1300, 2100), (2100, 290)),
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32, np.float64, np.int32])
def test_matmul_has_the_shapes_and_values_of_numpy(shapes, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in shapes)
    result = anybf16.matmul(scrambled(rng, a), scrambled(rng, b))
    np.testing.assert_array_equal(result, np.asarray(wide(a) @ wide(b)).astype(dtype), strict=True)


def windows(x, size, strides, dilations, pads):
    """[batch, positions..., window positions * channels]."""
    rank = len(size)
    x = np.pad(wide(x), [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)])
    spans = [(s - 1) * d + 1 for s, d in zip(size, dilations, strict=True)]
    view = np.lib.stride_tricks.sliding_window_view(x, spans, range(2, 2 + rank))
    view = np.moveaxis(view[(..., *(slice(None, None, s) for s in strides + dilations))], 1, -1)
    return view.reshape(*view.shape[: 1 + rank], -1)


@pytest.mark.parametrize("seed", range(60))
def test_convolution_is_the_product_of_its_windows_in_the_promised_order(seed):
    rng = np.random.default_rng(seed)
    rank, groups = int(rng.integers(1, 4)), int(rng.choice([1, 1, 2, 37]))
    inputs, outputs = (1, 1) if groups == 37 else map(int, rng.choice([1, 3, 20, 70], 2))
    size, strides, dilations = (rng.integers(1, high, rank).tolist() for high in (4, 3, 3))
    pads = rng.integers(0, 3, 2 * rank).tolist()
    x = normal(rng, 2, groups * inputs, *rng.integers(5, 9, rank))
    w = normal(rng, groups * outputs, inputs, *size)

    parts = []
    for group_x, group_w in zip(np.split(x, groups, 1), np.split(w, groups), strict=True):
        rows = windows(group_x, size, strides, dilations, pads)
        product = fma_chains(
            rows.reshape(-1, rows.shape[-1]), np.moveaxis(group_w, 1, -1).reshape(outputs, -1).T
        )
        parts.append(np.moveaxis(product.reshape(*rows.shape[:-1], outputs), -1, 1))

    attributes = f"group={groups}, strides={strides}, dilations={dilations}, pads={pads}"
    # Opset 20 does not allow bf16 here, but exporters write it.
    model = parse(f"g (bfloat16[] x) => (bfloat16[] y) {{ y = Conv<{attributes}>(x, w) }}", 20, w=w)
    assert_same_bits(run(model, x=scrambled(rng, x))[0], np.concatenate(parts, 1))


@pytest.mark.parametrize("seed", range(40))
def test_transposed_convolution_adds_its_taps_in_the_promised_order(seed):
    rng = np.random.default_rng(seed)
    rank, groups = int(rng.integers(1, 4)), int(rng.choice([1, 1, 2, 9]))
    inputs, outputs = (int(rng.choice(choices)) for choices in ([1, 3, 260 // groups], [1, 2, 20]))
    size, strides, dilations = (rng.integers(1, high, rank) for high in (6 - rank, 4, 3))
    # Long enough to be taken in several pieces.
    extents = [int(rng.choice([1, 5, 900 // 4**rank])), *rng.integers(1, 9, rank - 1)]
    x, w = normal(rng, 2, groups * inputs, *extents), normal(rng, groups * inputs, outputs, *size)
    x.flat[0] = np.inf  # It must reach only the results that it is a term of.
    bias = normal(rng, groups * outputs)

    full = (np.array(extents) - 1) * strides + (size - 1) * dilations + 1
    sums = np.zeros((2, *full, groups, outputs), np.float32)
    pixels = np.moveaxis(x, 1, -1).reshape(-1, groups, inputs)
    for tap, group in itertools.product(np.ndindex(*size), range(groups)):
        terms = unrounded_chains(pixels[:, group], np.split(w, groups)[group][..., *tap])
        starts = np.array(tap) * dilations
        places = map(slice, starts, starts + np.array(extents) * strides, strides)
        with np.errstate(invalid="ignore"):
            sums[:, *places, group] += terms.reshape(2, *extents, outputs)
    expected = np.moveaxis(to_bf16(sums.reshape(2, *full, -1) + np.float32(bias)), -1, 1)

    attributes = f"group={groups}, strides={strides.tolist()}, dilations={dilations.tolist()}"
    model = parse(
        f"g (bfloat16[] x) => (y) {{ y = ConvTranspose<{attributes}>(x, w, b) }}", w=w, b=bias
    )
    np.testing.assert_array_equal(
        wide(run(model, x=scrambled(rng, x))[0]), wide(expected), strict=True
    )


@pytest.mark.parametrize(
    "shape", [(2, 300, 11, 13), (1, 5, 20, 30), (3, 9, 2, 1), (0, 3, 4, 4)], ids=str
)
def test_a_convolution_of_single_pixels_keeps_every_bit_in_every_layout(shape):
    rng = np.random.default_rng(0)
    x, w = normal(rng, *shape), normal(rng, 21, shape[1], 1, 1)
    pixels = np.moveaxis(x, 1, -1).copy()
    product = fma_chains(pixels.reshape(-1, shape[1]), w[:, :, 0, 0].T)
    expected = np.moveaxis(product.reshape(*pixels.shape[:-1], 21), -1, 1)
    model = parse("g (bfloat16[] x) => (bfloat16[] y) { y = Conv(x, w) }", w=w)
    for image in (x, np.moveaxis(pixels, -1, 1)):
        assert_same_bits(anybf16.conv2d(image, w), expected)
        assert_same_bits(anybf16.conv2d(image, w, np.zeros(21, BF16)), expected)
        assert_same_bits(run(model, x=image)[0], expected)


@pytest.mark.parametrize("channels", [3, 6, 256])
@pytest.mark.parametrize("kind", ["plain", "tiny input", "tiny filter", "infinite"])
def test_overlapping_windows_keep_every_bit(channels, kind):
    """They are read from a padded copy, with spare channels after 256."""
    rng = np.random.default_rng(channels)
    x, w = normal(rng, 2, channels, 9, 10), normal(rng, 41, channels, 3, 3)
    if kind == "infinite":
        x[1, -1, 4, 4] = np.inf
    x = to_bf16(np.ldexp(wide(x), -130 * (kind == "tiny input")))
    w = to_bf16(np.ldexp(wide(w), -130 * (kind == "tiny filter")))
    rows = windows(x, [3, 3], [1, 1], [1, 1], [1, 1, 1, 1]).reshape(180, -1)
    expected = fma_chains(rows, np.moveaxis(w, 1, -1).reshape(41, -1).T)
    assert_same_bits(
        anybf16.conv2d(x, w, padding=1), np.moveaxis(expected.reshape(2, 9, 10, 41), -1, 1)
    )


@pytest.mark.parametrize("dtype", [BF16, np.float16, np.float32, np.float64])
@pytest.mark.parametrize("groups", [1, 6])
def test_conv2d_adds_its_bias_before_rounding(dtype, groups):
    rng = np.random.default_rng(0)
    x, w, bias = (
        normal(rng, *shape).astype(dtype) for shape in [(2, 6, 9, 11), (6, 6 // groups, 3, 2), (6,)]
    )
    dense = wide(w) if groups == 1 else wide(w) * np.eye(6)[:, :, None, None]
    rows = windows(x, [3, 2], [2, 1], [1, 1], [1, 1, 1, 1])
    exact = np.moveaxis(rows @ np.moveaxis(dense, 1, -1).reshape(6, -1).T + wide(bias), -1, 1)
    result = anybf16.conv2d(x, w, bias, stride=(2, 1), padding=1, groups=groups)
    if dtype == BF16:
        assert_rounded_once(result, exact)
    else:
        np.testing.assert_allclose(result, exact, rtol=np.finfo(dtype).eps, atol=1e-5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", ["normal", "outliers", "sparse", "any bits"])
def test_every_packed_weight_comes_back_exactly(kind, seed):
    """Large matrices are coded in 12 bits, with patches, unless they need too many of those."""
    rng = np.random.default_rng(seed)
    k, n = rng.integers(130, 1400), rng.integers(510, 700)
    weights = normal(rng, k, n)
    odd = rng.random((k, n)) < {"normal": 0, "outliers": 0.002, "sparse": 0.5, "any bits": 1}[kind]
    finite = rng.integers(0x7F80, size=odd.sum()) | rng.integers(2, size=odd.sum()) << 15
    weights[odd] = 0 if kind == "sparse" else from_bits(*finite)
    model = parse(
        """g (bfloat16[m, k] a, int64[r] ids) => (y, rows) {
          y = MatMul(a, b)
          table = Transpose(b)
          rows = Gather(table, ids)
        }""",
        b=weights,
    )
    loaded = session(model)
    for m in (1, 2, 4, 5, 13, 300):
        picked = rng.integers(k, size=m)
        a = np.zeros((m, k), BF16)
        a[range(m), picked] = 1
        y, rows = loaded.run(None, {"a": a, "ids": np.arange(n)})
        np.testing.assert_array_equal(wide(y), wide(weights[picked]))
    assert_same_bits(rows, weights.T)


@pytest.mark.parametrize("m", [1, 2, 3, 5, 8, 12, 40, 64, 65])
def test_coded_and_joined_products_add_in_the_promised_order(m):
    rng = np.random.default_rng(m)
    a, b, c = normal(rng, m, 601), normal(rng, 601, 250), normal(rng, 601, 133)
    a[-1, 5] = 2.0**-130  # The native dot product must leave this tile alone.
    b[7::97, ::31] = 2.0**-40
    model = parse("g (bfloat16[m, k] a) => (y, z) { y = MatMul(a, b) z = MatMul(a, c) }", b=b, c=c)
    for result, weights in zip(run(model, a=a), (b, c), strict=True):
        assert_same_bits(result, fma_chains(a, weights))
