"""Products that need not be reproducible, on the matrix units of ANYBF16_TEST_DEVICE, against f64.

test_cuda.py runs these on the stand-in, as a card with f16 units and as one with bf16 units.
"""

import numpy as np
import pytest
from support import BF16, DEVICE, assert_same_bits, normal, parse, relative_error, session, wide
from tiny_checkpoints import save, tensors_of

pytestmark = pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="only CUDA has matrix units")
M, K, N = 70, 264, 130
LEAST_STEP = 2.0**-133


def product(a, b, bias=None, device=DEVICE, constant=True):
    operands = dict(b=b) if bias is None else dict(b=b, c=bias)
    inputs = "bfloat16[M,K] a" if constant else "bfloat16[M,K] a, bfloat16[K,N] b"
    node = "MatMul(a, b)" if bias is None else "Gemm(a, b, c)"
    feeds = dict(a=a) if constant else dict(a=a, b=operands.pop("b"))
    model = parse(f"g ({inputs}) => (y) {{ y = {node} }}", **operands)
    return session(model, device, reproducible=False).run(None, feeds)[0]


def assert_near_f64(a, b, bias=None, **options):
    """Half a bf16 step away, but for the rounding of sums in f32."""
    exact = wide(a) @ wide(b) + (0 if bias is None else wide(bias))
    allowed = np.abs(exact) * 2.0**-8 + np.abs(wide(a)) @ np.abs(wide(b)) * 2.0**-19 + LEAST_STEP
    assert (np.abs(wide(product(a, b, bias, **options)) - exact) <= allowed).all()


def scaled(x, powers):
    return np.ldexp(wide(x), powers).astype(BF16)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize("reach", [0, 20, 45, 60])
def test_rows_and_columns_far_outside_the_range_of_f16(reach, constant):
    rng = np.random.default_rng(reach)
    a = scaled(normal(rng, M, K), rng.integers(-reach, reach + 1, (M, 1)))
    b = scaled(normal(rng, K, N), rng.integers(-reach, reach + 1, N))
    a[3] = b[:, 5] = 0
    assert_near_f64(a, b, constant=constant)
    assert_near_f64(a, b, normal(rng, N), constant=constant)


@pytest.mark.parametrize("span", [14, 29, 30, 31, 32, 33, 40, 250])
def test_no_bit_of_an_operand_is_lost(span):
    """The identity picks each element out, however small it is beside the largest of its line."""
    rng = np.random.default_rng(span)
    fractions = rng.integers(128, 256, (M, K)) / 128 * rng.choice([-1, 1], (M, K))
    powers = rng.integers(-span, 1, (M, K))
    powers[:, 0], powers[:, 1] = 0, -span
    x = np.ldexp(fractions, powers + span // 2).astype(BF16)
    identity = np.eye(K, dtype=BF16)
    assert_same_bits(product(x, identity), x)
    assert_same_bits(product(identity, x.T.copy()), x.T)


def test_infinities_nans_and_subnormals_come_out_as_on_the_cpu():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(BF16) for shape in [(3 * M, K), (K, 2 * N)])
    a[1, 7], a[2, 9], a[200, 0], b[7, 250], b[3, 4] = np.inf, np.nan, 2.0**127, -np.inf, np.nan
    a[100] = scaled(a[100], -133)
    np.testing.assert_array_equal(wide(product(a, b)), wide(product(a, b, device="cpu")))


@pytest.mark.parametrize("power", [-24, 24])
def test_a_llama_with_scaled_projections_stays_right(power, tmp_path):
    tensors = tensors_of("mistral")
    for name, exponent in [
        ("v_proj", power),
        ("o_proj", -power),
        ("up_proj", power),
        ("down_proj", -power),
    ]:
        (key,) = (key for key in tensors if name in key)
        tensors[key] = scaled(tensors[key], exponent)
    save(tmp_path, tensors=tensors, sliding_window=None)
    positions = np.arange(60)[None]
    feeds = dict(input_ids=positions, position_ids=positions, num_logits_to_keep=np.array(0))
    feeds |= {f"past_key_values.0.{x}": np.zeros((1, 2, 0, 16), BF16) for x in ("key", "value")}
    ours, cpu = (
        session(tmp_path, d, reproducible=False).run(None, feeds)[0] for d in (DEVICE, "cpu")
    )
    assert relative_error(ours, cpu) < 4e-3
