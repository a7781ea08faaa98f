"""The pass that quantises weights. Multiplying by the identity shows what they have become."""

import anybf16
import numpy as np
import pytest
from support import BF16, assert_same_bits, normal, parse, relative_error, session, wide


def quantised(weights, name, node="MatMul(x, w)", **constants):
    kind = "bfloat16" if weights.dtype == BF16 else "float"
    graph = f"g ({kind}[m,{len(weights)}] x) => ({kind}[m,n] y) {{ y = {node} }}"
    model = session(parse(graph, w=weights, **constants), weights=name)
    return lambda x: model.run(None, {"x": x.astype(weights.dtype)})[0]


def rounded_to_nearest(weights, bits, block):
    blocks = wide(weights).T.reshape(-1, block)
    low, high = blocks.min(1, keepdims=True), blocks.max(1, keepdims=True)
    step = (high - low) / (2**bits - 1)
    zero = np.rint(-low / step)
    levels = (np.rint(blocks / step) + zero).clip(0, 2**bits - 1)
    return ((levels - zero) * step).reshape(weights.T.shape).T


def test_int4_keeps_weights_that_have_sixteen_levels():
    rng = np.random.default_rng(0)
    levels = rng.integers(16, size=(70, 3, 32))
    levels[..., :2] = 0, 15
    steps = 2.0 ** rng.integers(-40, 40, size=(70, 3, 1))
    weights = ((levels - rng.integers(16, size=(70, 3, 1))) * steps).reshape(70, 96).astype(BF16).T
    weights[:, 5] = 0
    np.testing.assert_array_equal(wide(quantised(weights, "int4")(np.eye(96))), wide(weights))


@pytest.mark.parametrize(("bits", "block", "share"), [(4, 32, 0.95), (8, 64, 1.05)])
def test_the_error_against_that_of_rounding_to_nearest(bits, block, share):
    weights = normal(np.random.default_rng(0), 256, 100).astype(np.float32)
    error = relative_error(quantised(weights, f"int{bits}")(np.eye(256)), weights)
    assert 0 < error < share * relative_error(rounded_to_nearest(weights, bits, block), weights)


@pytest.mark.parametrize("name", ["int4", "int8"])
@pytest.mark.parametrize("seed", range(4))
def test_gemm_of_any_shape_and_any_number_of_rows(name, seed):
    rng = np.random.default_rng(seed)
    k, n = rng.integers(32, 1300), rng.integers(32, 300)
    weights, bias, x = (normal(rng, *s).astype(np.float32) for s in [(k, n), (n,), (300, k)])
    multiply = quantised(weights, name, "Gemm(x, w, b)", b=bias)
    result, stored = multiply(x), wide(quantised(weights, name)(np.eye(k)))
    assert 0 < relative_error(stored, weights) < (0.1 if name == "int4" else 0.01)
    assert relative_error(result, wide(x) @ stored + bias) < 1e-6
    for rows in (1, 2, 3, 5, 7, 13, 40):
        assert_same_bits(multiply(x[:rows]), result[:rows])


def test_rows_that_a_norm_magnifies_are_kept_more_exactly():
    rng = np.random.default_rng(0)
    weights, x = normal(rng, 64, 200), normal(rng, 100, 64)
    gains = np.where(np.arange(64) % 32 == 0, 20, 1).astype(BF16)
    graph = "g (bfloat16[m,64] x) => (bfloat16[m,n] y, bfloat16[m,64] h) { h = RMSNormalization(x, s) y = MatMul(h, w) }"
    y, h = session(parse(graph, w=weights, s=gains), weights="int4").run(None, {"x": x})
    exact = wide(h) @ wide(weights)
    assert relative_error(y, exact) < 0.7 * relative_error(quantised(weights, "int4")(h), exact)


def test_refusals():
    weights = np.ones((32, 32), BF16)
    with pytest.raises(anybf16.Error, match='not "int3"'):
        quantised(weights, "int3")
    weights[3, 4] = np.nan
    with pytest.raises(anybf16.Error, match=r"MatMul.*infinite, NaN"):
        quantised(weights, "int4")
