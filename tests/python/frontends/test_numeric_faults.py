"""The kinds of fault that users of bf16 report, each with an input that shows it.

The C++ tests have the rest: the number type's limits and formatting, and flush-to-zero.
"""

import anybf16
import numpy as np
import pytest
from support import BF16, assert_same_bits, bits, from_bits, parse, run, wide


def f32(*patterns):
    return np.array(patterns, np.uint32).view(np.float32)


@pytest.mark.parametrize("length", [1, 67])
@pytest.mark.parametrize(
    ("source", "expected"),
    [
        pytest.param([float.fromhex("0x1.0100000001p+0")], [0x3F81], id="f64 rounded twice"),
        pytest.param([float.fromhex("0x1.0000000000001p-134")], [0x0001], id="sticky bits lost"),
        pytest.param([1103806595073], [0x5381], id="integer rounded twice"),
        pytest.param(np.int32([511]), [0x4400], id="integer truncated"),
        pytest.param(
            f32(0x3F80FFFF, 0x3F808000, 0x3F818000), [0x3F81, 0x3F80, 0x3F82], id="f32 truncated"
        ),
        pytest.param(f32(0x7F800001, 0xFF800100, 0x7FFFFFFF), [0x7FC0] * 3, id="NaN lost"),
        pytest.param(f32(0x7F7F7FFF, 0x7F7F8000), [0x7F7F, 0x7F80], id="overflow threshold"),
        pytest.param(f32(0x00030000, 0x007FFFFF), [0x0003, 0x0080], id="subnormals flushed"),
    ],
)
def test_casts(source, expected, length):
    x, want = np.tile(source, length), np.tile(from_bits(*expected), length)
    assert_same_bits(anybf16.cast(x, BF16), want)
    name = {"float64": "double", "float32": "float"}.get(x.dtype.name, x.dtype.name)
    model = parse(f"g ({name}[n] x) => (bfloat16[n] y) {{ y = Cast<to=16>(x) }}")
    assert_same_bits(run(model, x=x)[0], want)


@pytest.mark.parametrize("length", [1, 64, 67])
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("fma", (0x3F88, 0x3F88, 0x0D80), 0x3F91),
        ("pow", (0x4137, 0x413F), 0x547B),
        ("atan2", (0x412B, 0x3FB2), 0x3FB9),
        ("erf", (0x3580,), 0x3590),
        ("silu", (0x0001,), 0x0001),
        ("sinh", (0x42B2,), 0x7F29),
        ("rsqrt", (0x4005,), 0x3F32),
        ("maximum", (0x0000, 0x8000), 0x0000),
        ("maximum", (0x8000, 0x0000), 0x0000),
        ("maximum", (0x7FC1, 0x3F80), 0x7FC0),
    ],
)
def test_functions(name, operands, expected, length):
    result = getattr(anybf16, name)(*(from_bits(*[x] * length) for x in operands))
    assert_same_bits(result, from_bits(*[expected] * length))


def test_text_is_rounded_once_and_printed_shortest():
    assert bits(anybf16.parse("1.00390625000000000000001")) == 0x3F81
    assert anybf16.to_string(from_bits(0x3DCD)[0]) == "0.1"


def test_sums_do_not_stall_at_256():
    ones = np.ones(1000, BF16)
    assert bits(anybf16.sum(ones)) == 0x447A
    assert bits(anybf16.cumsum(ones)[-1]) == 0x447A
    assert bits(anybf16.matmul(ones[None], ones[:, None])) == 0x447A
    assert (bits(anybf16.softmax(np.zeros(1000, BF16))) == 0x3A83).all()
    model = parse(
        """g (bfloat16[n] x, int64[n] i) => (bfloat16[1] y) <bfloat16[1] zero = {0}>
        { y = ScatterElements<reduction="add">(zero, i, x) }"""
    )
    assert bits(run(model, x=ones, i=np.zeros(1000, np.int64))[0]) == 0x447A


def test_a_range_does_not_step_in_bf16():
    model = parse(
        "g () => (bfloat16[n] y) { r = Range(a, b, c) y = Cast<to=16>(r) }", a=501, b=565, c=1
    )
    assert bits(run(model)[0][1]) == 0x43FB
    a, b, c = np.array([0, 512, 1], BF16)
    model = parse("g () => (bfloat16[n] y) { y = Range(a, b, c) }", 27, a=a, b=b, c=c)
    assert_same_bits(run(model)[0], np.arange(512, dtype=np.float32).astype(BF16))


def test_fusion_skips_no_rounding():
    model = parse(
        "g (bfloat16[1] x) => (bfloat16[1] y) { t = Add(x, one) y = Sub(t, x) }", one=BF16.type(1)
    )
    assert bits(run(model, x=np.array([256], BF16))[0]) == 0


def test_a_pair_of_casts_is_kept():
    model = parse("g (float[1] x) => (float[1] y) { t = Cast<to=16>(x) y = Cast<to=1>(t) }")
    assert_same_bits(run(model, x=f32(0x3F80FFFF))[0], f32(0x3F810000))


def test_the_f32_arcsine_is_within_2_ulp_where_its_formulas_meet():
    x = np.arange(*np.float32([0.49, 0.58]).view(np.uint32), dtype=np.uint32).view(np.float32)
    assert np.abs(anybf16.asin(x) - np.arcsin(wide(x))).max() <= 2 * 2.0**-24


def test_running_sums_of_int32_widen_as_arrays_and_wrap_in_a_graph():
    x = np.full(3, 2**30, np.int32)
    np.testing.assert_array_equal(anybf16.cumsum(x), np.cumsum(x), strict=True)
    (y,) = run(parse("g (int32[3] x) => (y) { y = CumSum(x, axis) }", axis=0), x=x)
    np.testing.assert_array_equal(y, np.cumsum(x, dtype=np.int32), strict=True)


def test_int32_division_is_exact_at_the_ends_of_its_range():
    ends = [-(2**31), -(2**31) + 1, -7, -1, 1, 3, 2**31 - 2, 2**31 - 1]
    a, b = (x.ravel() for x in np.meshgrid(ends, ends))
    model = parse("g (int32[n] a, int32[n] b) => (q, r) { q = Div(a, b)  r = Mod<fmod = 1>(a, b) }")
    quotients, rests = run(model, a=a.astype(np.int32), b=b.astype(np.int32))
    np.testing.assert_array_equal(quotients, (np.sign(a * b) * (abs(a) // abs(b))).astype(np.int32))
    np.testing.assert_array_equal(rests, np.fmod(a, b))


def test_f16_casts_keep_or_settle_every_nan():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    widened = anybf16.cast(halves, np.float32)
    nan = np.isnan(halves)
    patterns = halves.view(np.uint16).astype(np.uint32)
    kept = (patterns >> 15 << 31) | 0x7F800000 | (patterns & 0x3FF) << 13
    np.testing.assert_array_equal(widened[~nan], halves[~nan])
    np.testing.assert_array_equal(widened.view(np.uint32)[nan], kept[nan])
    np.testing.assert_array_equal(
        anybf16.cast(widened, np.float16).view(np.uint16), np.where(nan, 0x7E00, patterns)
    )


def test_an_aligned_grid_of_one_element_lies_at_the_centre():
    model = parse(
        "g (float[1, 2, 3] t) => (y) { y = AffineGrid<align_corners = 1>(t, size) }",
        size=[1, 1, 1, 3],
    )
    (y,) = run(model, t=np.float32([[[1, 0, 0], [0, 1, 0]]]))
    assert y.tolist() == [[[[-1, 0], [0, 0], [1, 0]]]]
