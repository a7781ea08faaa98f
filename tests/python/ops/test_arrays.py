"""The array functions: shapes, strides, scalars and `out`. `verify` checks their rounding."""

import ast
import threading
from pathlib import Path

import anybf16
import numpy as np
import pytest
from support import (
    BF16,
    DEVICE,
    assert_rounded_once,
    assert_same_bits,
    bits,
    from_bits,
    normal,
    scrambled,
    to_bf16,
    wide,
)


def random_shape(rng):
    return tuple(rng.choice([1, 2, 3, 17, 40, 70], rng.integers(0, 4)))


def broadcastable(rng, shape):
    return tuple(n if rng.random() < 0.7 else 1 for n in shape[rng.integers(0, len(shape) + 1) :])


@pytest.mark.parametrize("seed", range(100))
def test_elementwise_functions_take_any_strides_and_broadcast(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    a, b, c = (
        normal(rng, *s) for s in (shape, broadcastable(rng, shape), broadcastable(rng, shape))
    )
    x, y, z = (scrambled(rng, v) for v in (a, b, c))
    assert_same_bits(anybf16.subtract(y, x), to_bf16(wide(b) - wide(a)))
    assert_same_bits(anybf16.exp(x), to_bf16(np.exp(wide(a))))
    np.testing.assert_array_equal(anybf16.less(x, z), np.asarray(wide(a) < wide(c)), strict=True)
    out = scrambled(rng, np.zeros(shape, BF16))
    assert anybf16.fma(x, y, z, out=out) is out
    assert_same_bits(out, to_bf16(wide(a) * wide(b) + wide(c)))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (np.s_[:], np.s_[:]),
        (np.s_[:-1], np.s_[1:]),
        (np.s_[1:], np.s_[:-1]),
        (np.s_[::-1], np.s_[:]),
        (np.s_[:1], np.s_[:]),
    ],
)
def test_out_may_overlap_an_operand(source, target):
    x = normal(np.random.default_rng(0), 200_000)
    expected = to_bf16(wide(x[source]) * wide(x[target]))
    anybf16.multiply(x[source], x[target], out=x[target])
    assert_same_bits(x[target], expected)


def test_matmul_and_softmax_may_write_over_their_operands():
    x = normal(np.random.default_rng(0), 90, 90)
    exact = wide(x) @ wide(x)
    assert_rounded_once(anybf16.matmul(x, x, out=x), exact)
    weights = np.exp(wide(x))
    assert_rounded_once(anybf16.softmax(x, 0, out=x), weights / weights.sum(0))


def test_no_result_shares_memory_with_an_operand():
    x = np.ones((1, 4), BF16)
    for result in (
        anybf16.cast(x, BF16),
        anybf16.max(x, 0),
        anybf16.sum(x, ()),
        anybf16.sum(x[:0], 0),
    ):
        assert not np.shares_memory(result, x)
        result[..., 0] = 5
        assert (wide(result)[..., 1:] != 5).all()


def test_a_number_is_rounded_once_to_the_type_of_the_array():
    zero = np.zeros(1, BF16)
    for number, expected in [
        (1 + 2**-8 + 2**-40, 0x3F81),
        (1103806595073, 0x5381),
        (2**80 + 2**72 + 1, 0x6781),
        (np.float32(0.1), 0x3DCD),
    ]:
        assert bits(anybf16.add(zero, number)) == expected
    # 257 becomes 256 before the subtraction.
    assert anybf16.subtract(257, np.array([256], BF16)) == 0


def test_a_number_with_more_digits_than_a_double_is_rounded_once():
    for dtype, digits in ((BF16, 8), (np.float32, 24), (np.float64, 53)):
        for sign in (1, -1):
            low, step = sign * 2**100, sign * 2 ** (101 - digits)
            tie = low + step // 2
            for number, expected in [(tie - sign, low), (tie, low), (tie + sign, low + step)]:
                assert int(wide(anybf16.add(np.zeros((), dtype), number))) == expected
            assert anybf16.add(np.zeros((), dtype), sign * 10**5000) == sign * np.inf
    assert bits(anybf16.abs(2**80 + 2**72 + 1)) == 0x6781
    assert anybf16.ldexp(np.ones(1, BF16), -(2**70)) == 0
    long = np.longdouble(1 + 2**-8) + 2**-60
    assert bits(anybf16.add(np.zeros(1, BF16), long)) == (0x3F81 if long > 1 + 2**-8 else 0x3F80)


INTEGER_TYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "bool"]
EDGES = [
    sign * 2**power + step
    for power in (0, 7, 8, 15, 16, 31, 32, 63, 64, 2000)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]


def extremes(dtype):
    if dtype == "bool":
        return np.array([False, True])
    return np.array([np.iinfo(dtype).min, 0, 1, np.iinfo(dtype).max], dtype)


@pytest.mark.parametrize("dtype", INTEGER_TYPES)
def test_an_integer_of_any_size_compares_by_its_value(dtype):
    x = extremes(dtype)
    exact = x.astype(object)
    # Another device compiles a kernel for each number.
    for number in EDGES if DEVICE == "cpu" else [-1, 2**64]:
        for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
            ours, theirs = getattr(anybf16, name), getattr(np, name)
            assert ours(x, number).tolist() == theirs(exact, number).tolist()
            assert ours(number, x).tolist() == theirs(number, exact).tolist()
    out = np.zeros(x.shape, bool)
    assert anybf16.greater(x, np.int64(-(2**40)), out).tolist() == (exact > -(2**40)).tolist()


@pytest.mark.skipif(DEVICE != "cpu", reason="another device compiles a kernel for each number")
@pytest.mark.parametrize("dtype", INTEGER_TYPES[:-1])
@pytest.mark.parametrize("name", ["add", "subtract", "multiply", "minimum", "maximum", "fmod"])
def test_arithmetic_refuses_the_integers_that_numpy_does(dtype, name):
    x = extremes(dtype)[2:]
    for number in filter(None, EDGES):
        for operands in ((x, number), (number, x)):
            try:
                expected = getattr(np, name)(*operands)
            except OverflowError:
                with pytest.raises(anybf16.Error, match=f"^{name}: .* is out of range for an"):
                    getattr(anybf16, name)(*operands)
            else:
                assert_same_bits(getattr(anybf16, name)(*operands), expected)


def ordered_sum(terms):
    """32 interleaved f32 sums folded in halves, for each run of 8192 terms; the runs in order."""
    total = np.zeros(terms.shape[:-1], np.float32)
    for first in range(0, terms.shape[-1], 8192):
        run = terms[..., first : first + 8192].astype(np.float32)
        partials = np.zeros((*total.shape, 32), np.float32)
        for i in range(0, run.shape[-1], 32):
            partials[..., : run[..., i : i + 32].shape[-1]] += run[..., i : i + 32]
        while partials.shape[-1] > 1:
            partials = np.add(*np.split(partials, 2, -1))
        total += partials[..., 0]
    return total


@pytest.mark.parametrize("length", [1, 5, 31, 32, 33, 257, 1000, 8192, 20_001])
@pytest.mark.parametrize("rows", [1, 3, 70, 600])
def test_sum_adds_in_the_promised_order_in_every_layout(length, rows):
    rng = np.random.default_rng(length)
    x = rng.standard_normal((rows, min(length, 2_000_000 // rows)), np.float32)
    for values in (x, x.astype(BF16)):
        expected = ordered_sum(values).astype(values.dtype)
        for layout in (values, np.asfortranarray(values), scrambled(rng, values)):
            assert_same_bits(anybf16.sum(layout, axis=1), expected)


@pytest.mark.parametrize("shape", [(2, 3), (117, 321), (700, 129), (70, 9000)])
@pytest.mark.parametrize("dtype", [BF16, np.float32])
def test_the_sum_of_a_transposed_matrix_is_in_row_major_order(shape, dtype):
    x = np.random.default_rng(0).standard_normal(shape).astype(dtype)
    expected = ordered_sum(x.reshape(1, -1)).astype(dtype)
    assert_same_bits(anybf16.sum(np.asfortranarray(x), keepdims=True)[0], expected)


@pytest.mark.parametrize("seed", range(60))
def test_reductions_agree_with_numpy_in_f64(seed):
    rng = np.random.default_rng(seed)
    shape = (rng.choice([1, 5, 600]), *random_shape(rng)[:2])
    x = scrambled(rng, normal(rng, *shape))
    axes = tuple(rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist())
    for axis in (None, axes, axes[0] - x.ndim):
        how = {"axis": axis, "keepdims": bool(seed % 2)}
        for name in ("sum", "mean", "min", "max"):
            exact = np.asarray(getattr(np, name)(wide(x), **how))
            assert_rounded_once(getattr(anybf16, name)(x, **how), exact, scale=np.sqrt(x.size))
        if axis != axes:
            np.testing.assert_array_equal(anybf16.argmax(x, **how), np.argmax(wide(x), **how))
            np.testing.assert_array_equal(anybf16.argmin(x, **how), np.argmin(wide(x), **how))
            assert_same_bits(
                anybf16.cumsum(x, axis), np.cumsum(x.astype(np.float32), axis).astype(BF16)
            )
    near_one = to_bf16(1 + wide(x) / 64)
    assert_rounded_once(anybf16.prod(near_one, axes[0]), np.asarray(wide(near_one).prod(axes[0])))
    weights = np.exp(wide(x))
    assert_rounded_once(anybf16.softmax(x, axes[0]), weights / weights.sum(axes[0], keepdims=True))


@pytest.mark.parametrize("length", [2, 40, 9000])
@pytest.mark.parametrize("order", ["C", "F"])
def test_min_and_max_order_the_zeros_and_pass_nan_on(length, order):
    x = np.zeros((3, length), BF16, order)
    x[0, -1] = x[1, :-1] = -0.0
    x[2, -1] = from_bits(0xFFC1)[0]
    assert_same_bits(anybf16.max(x, 1), from_bits(0, 0, 0x7FC0))
    assert_same_bits(anybf16.min(x, 1), from_bits(0x8000, 0x8000, 0x7FC0))
    assert anybf16.argmax(x, 1).tolist() == [0, 0, length - 1]


def test_stochastic_rounding_follows_the_seed_and_position_alone():
    x = np.full((300, 1000), 1 + 2**-9, np.float32)
    threads = anybf16.get_num_threads()
    anybf16.set_num_threads(1)
    first = anybf16.cast(x, BF16, "stochastic", seed=7)
    anybf16.set_num_threads(threads)
    assert_same_bits(anybf16.cast(np.asfortranarray(x), BF16, "stochastic", seed=7), first)
    assert_same_bits(anybf16.cast(x.ravel()[:777], BF16, "stochastic", seed=7), first.ravel()[:777])
    constant = np.broadcast_to(x[0, 0], x.shape)
    assert_same_bits(anybf16.cast(constant, BF16, "stochastic", seed=7), first)
    assert (anybf16.cast(x, BF16, "stochastic", seed=8) != first).any()
    assert (bits(first) == 0x3F81).mean() == pytest.approx(0.25, abs=0.005)


def test_a_cast_to_integers_truncates_unless_a_mode_is_named():
    x = np.array([2.5, -1.75, 1e30, -1e30, np.nan], BF16)
    assert anybf16.cast(x, np.int8).tolist() == [2, -1, 127, -128, 0]
    assert anybf16.cast(x, "int8", "nearest_even").tolist() == [2, -2, 127, -128, 0]
    assert anybf16.cast(np.array([300, -1]), np.uint8).tolist() == [44, 255]


def test_frexp_modf_and_ldexp_agree_with_numpy():
    x = normal(np.random.default_rng(0), 100) * BF16.type(100)
    for ours, theirs in ((anybf16.frexp, np.frexp), (anybf16.modf, np.modf)):
        np.testing.assert_array_equal(wide(ours(x)), theirs(wide(x)))
    assert_same_bits(anybf16.ldexp(*anybf16.frexp(x)), x)
    assert anybf16.ldexp(x[:1], 2**32) == np.copysign(np.inf, x[0])


def test_unaligned_and_byte_swapped_arrays_are_read():
    values = np.arange(9, dtype=np.float32)
    unaligned = np.frombuffer(b"\0" + values.tobytes(), np.float32, offset=1)
    for x in (unaligned, values.astype(">f4"), values.astype(np.longlong)):
        assert_same_bits(anybf16.cast(x, BF16), to_bf16(values))


def samples_during_calls():
    """On a busy machine this thread may get no turn during one call, so there are many."""
    for _ in range(100):
        out = np.zeros(20_000_000, BF16)
        ones = np.broadcast_to(np.ones((), BF16), out.shape)
        worker = threading.Thread(target=anybf16.pow, args=(ones, 2, out))
        worker.start()
        seen = set()
        while worker.is_alive():
            seen.add(tuple(wide(out[:: len(out) // 16]).tolist()))
        yield from seen


@pytest.mark.skipif(DEVICE != "cpu", reason="another device's result arrives all at once")
def test_other_threads_run_during_a_call():
    seen = samples_during_calls()
    # Only without the GIL can this thread see a result that is partly written.
    assert any(0 < sum(sample) < 16 for sample in seen)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: anybf16.add(x, x.T), r"add: shapes \[2,3\] and \[3,2\] do not broadcast"),
        (
            lambda x: anybf16.add(x, wide(x)),
            "add needs operands of one type, not bfloat16 and float64",
        ),
        (lambda x: anybf16.exp(x.astype(np.int32)), "exp is not defined for int32"),
        (lambda x: anybf16.exp(x.astype(np.complex64)), "complex64 are not supported"),
        (lambda x: anybf16.exp(x, out=x[0]), r"out must be bfloat16\[2,3\], not bfloat16\[3\]"),
        (lambda x: anybf16.exp(x, out=np.broadcast_to(x, x.shape)), "out must be writable"),
        (lambda x: anybf16.divide(bits(x), 65536), "65536 is out of range for an array of uint16"),
        (lambda x: anybf16.pow(bits(x), -1), "pow: -1 is out of range"),
        (lambda x: anybf16.maximum(x > 0, 2), "2 is out of range for an array of bool"),
        (lambda x: anybf16.less(bits(x), 0.5), "cannot mix a floating-point number"),
        (lambda x: anybf16.sum(np.ma.masked_less(wide(x), 2)), "masked elements"),
        (lambda x: anybf16.exp(x, device="tpu"), 'no device "tpu"; the devices are: cpu'),
        (lambda x: anybf16.sum(x, axis=2), "sum: axis 2 is out of range"),
        (lambda x: anybf16.max(x[:0]), "max: axis 0 .* is empty"),
        (
            lambda x: anybf16.matmul(x, x),
            r"matmul: cannot multiply bfloat16\[2,3\] by bfloat16\[2,3\]",
        ),
        (lambda x: anybf16.cast(x, BF16, "nearest"), 'no rounding mode "nearest"'),
        (lambda x: anybf16.cast(x, "float7"), '"float7" is not a supported dtype'),
        (
            lambda x: anybf16.conv2d(x[None, None], x[None, None], stride=0),
            r"strides \[0,0\] are out of range",
        ),
        (lambda x: anybf16.parse("1.5x"), "expected a decimal number"),
        (lambda x: anybf16.set_num_threads(0), "at least 1"),
    ],
)
def test_bad_arguments_get_an_error_that_names_the_cause(call, message):
    with pytest.raises(anybf16.Error, match=message):
        call(np.ones((2, 3), BF16))


def test_the_type_stub_has_every_name():
    stub = ast.parse(Path(anybf16.__file__).with_name("_core.pyi").read_text())
    declared = {node.name for node in stub.body if isinstance(node, ast.ClassDef | ast.FunctionDef)}
    assert declared == {name for name in dir(anybf16._core) if not name.startswith("__")}
