"""Writes include/anybf16/lanes/coefficients.h: the lane code's constants and polynomials.

    python tools/generate_coefficients.py | clang-format > include/anybf16/lanes/coefficients.h

All arithmetic is mpmath's, so the output is the same on every machine.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mpmath import mp, mpf

mp.prec = 320

Function = Callable[[mpf], mpf]


@dataclass(frozen=True)
class Polynomial:
    name: str
    formula: str
    function: Function
    interval: tuple[float, float]
    degree: int
    # What an error of 1 in the polynomial does to the caller's result, relative to that result.
    # By default the polynomial is a factor of the result.
    weight: Function | None = None
    # How many of the lowest terms are held and summed as pairs of f32.
    wide_terms: int = 0
    # The constant term, where it has to be exact.
    constant: int | None = None


def over_root(function: Function) -> Function:
    """An odd function f(r) as the even factor f(r) / r, in the variable x = r^2."""
    return lambda x: function(mp.sqrt(x)) / mp.sqrt(x)


def scaled_erfc(q: mpf) -> mpf:
    z = 2 * (1 + q) / (1 - q)
    return (z + 0.5625) * mp.exp(z * z) * mp.erfc(z)


POLYNOMIALS = [
    Polynomial(
        "exp",
        "(e^x - 1 - x) / x^2",
        lambda x: (mp.expm1(x) - x) / x**2,
        (-0.347, 0.347),
        degree=4,
        weight=lambda x: x**2 / mp.exp(x),
    ),
    Polynomial("quick_exp2", "2^x", lambda x: 2**x, (-0.5, 0.5), degree=5, constant=1),
    Polynomial(
        "wide_exp2",
        "(2^x - 1) / x",
        lambda x: (2**x - 1) / x,
        (-0.501, 0.501),
        degree=9,
        wide_terms=6,
    ),
    Polynomial(
        "quick_log2", "log2(1 + x) / x", lambda x: mp.log(1 + x, 2) / x, (-0.293, 0.415), degree=7
    ),
    Polynomial(
        "wide_log2",
        "log2((1 + r) / (1 - r)) / r with x = r^2",
        over_root(lambda r: mp.log((1 + r) / (1 - r), 2)),
        (0, 0.0295),
        degree=6,
        wide_terms=4,
    ),
    Polynomial(
        "wide_sin",
        "sin(r) / r with x = r^2",
        over_root(mp.sin),
        (0, 0.64),
        degree=4,
        wide_terms=2,
        constant=1,
    ),
    Polynomial(
        "wide_cos",
        "cos(r) with x = r^2",
        lambda x: mp.cos(mp.sqrt(x)),
        (0, 0.64),
        degree=4,
        wide_terms=2,
        constant=1,
    ),
    Polynomial("quick_atan", "atan(r) / r with x = r^2", over_root(mp.atan), (0, 1), degree=6),
    Polynomial(
        "atan",
        "(atan(r) - r) / r^3 with x = r^2",
        lambda x: (over_root(mp.atan)(x) - 1) / x,
        (0, 1),
        degree=8,
        weight=lambda x: x / over_root(mp.atan)(x),
    ),
    Polynomial(
        "asin",
        "(asin(r) - r) / r^3 with x = r^2",
        lambda x: (over_root(mp.asin)(x) - 1) / x,
        (0, 0.25),
        degree=4,
        weight=lambda x: x / over_root(mp.asin)(x),
    ),
    Polynomial(
        "wide_atan",
        "atan(r) / r with x = r^2",
        over_root(mp.atan),
        (0, 0.172),
        degree=6,
        wide_terms=3,
        constant=1,
    ),
    Polynomial(
        "tanh",
        "(tanh(r) - r) / r^3 with x = r^2",
        lambda x: (over_root(mp.tanh)(x) - 1) / x,
        (0, 1),
        degree=6,
        weight=lambda x: x / over_root(mp.tanh)(x),
    ),
    Polynomial(
        "erf",
        "erf(r) / r - 1 with x = r^2",
        lambda x: over_root(mp.erf)(x) - 1,
        (0, 1),
        degree=6,
        weight=lambda x: 1 / over_root(mp.erf)(x),
    ),
    Polynomial(
        "log2_erfc",
        "log2(erfc(1 + x))",
        lambda x: mp.log(mp.erfc(1 + x), 2),
        (0, 3),
        degree=6,
        weight=lambda x: mp.ln2 * mp.erfc(1 + x) / mp.erf(1 + x),
    ),
    Polynomial(
        "scaled_erfc",
        "(z + 9/16) e^(z^2) erfc(z) - 9/16 with x = (z - 2) / (z + 2)",
        lambda x: scaled_erfc(x) - 0.5625,
        (-1, 0.7),
        degree=9,
        weight=lambda x: 1 / scaled_erfc(x),
    ),
]

CONSTANTS = {
    "ln_2": mp.ln2,
    "log2_e": 1 / mp.ln2,
    "log2_10": mp.log(10, 2),
    "log10_2": mp.log10(2),
    "half_pi": mp.pi / 2,
    "two_over_pi": 2 / mp.pi,
    "sqrt_half": mp.sqrt(0.5),
    "two_over_sqrt_pi": 2 / mp.sqrt(mp.pi),
    "gelu_tanh_linear": mp.sqrt(8 / mp.pi),
    "gelu_tanh_cubic": mp.sqrt(8 / mp.pi) * mpf("0.044715"),
}


def f32_parts(value: mpf, count: int) -> list[mpf]:
    """`count` f32 values, largest first, whose sum is nearest to `value`."""
    parts: list[mpf] = []
    for _ in range(count):
        parts.append(mp.fsub(value, sum(parts), prec=24))
    return parts


def chebyshev_nodes(interval: tuple[float, float], count: int) -> list[mpf]:
    low, high = map(mpf, interval)
    return [low + (high - low) * (1 + mp.cospi((i + 0.5) / mpf(count))) / 2 for i in range(count)]


def samples(polynomial: Polynomial, count: int) -> Iterator[tuple[mpf, mpf, mpf]]:
    """Each sample is an argument, the value there, and the weight of an error there."""
    for x in chebyshev_nodes(polynomial.interval, count):
        value = polynomial.function(x)
        yield x, value, polynomial.weight(x) if polynomial.weight else 1 / value


def evaluate(coefficients: list[mpf], x: mpf) -> mpf:
    return mp.fsum(coefficient * x**power for power, coefficient in enumerate(coefficients))


def fit(polynomial: Polynomial) -> list[mpf]:
    """Least squares on Chebyshev nodes, which comes within a bit of the minimax error.

    The coefficients are rounded from the lowest up and the rest fitted again each time, so that the
    higher ones absorb most of the rounding error.
    """
    points = list(samples(polynomial, 64))
    fixed = [] if polynomial.constant is None else [mpf(polynomial.constant)]
    while len(fixed) <= polynomial.degree:
        powers = range(len(fixed), polynomial.degree + 1)
        basis = mp.matrix([[weight * x**power for power in powers] for x, _, weight in points])
        rest = mp.matrix([weight * (value - evaluate(fixed, x)) for x, value, weight in points])
        lowest = mp.lu_solve(basis, rest)[0]
        fixed.append(sum(f32_parts(lowest, 2 if len(fixed) < polynomial.wide_terms else 1)))
    return fixed


def literal(value: mpf) -> str:
    digits, exponent = float(value).hex().split("p")
    return f"{digits.rstrip('0').rstrip('.')}p{int(exponent)}f" if value else "0.0f"


def wide_literal(value: mpf) -> str:
    return f"wide_pair({', '.join(map(literal, f32_parts(value, 2)))})"


def polynomial_source(polynomial: Polynomial) -> str:
    coefficients = fit(polynomial)
    error = max(
        abs(weight * (evaluate(coefficients, x) - value))
        for x, value, weight in samples(polynomial, 500)
    )
    wide, narrow = coefficients[: polynomial.wide_terms], coefficients[polynomial.wide_terms :]
    kind, x = ("Wide", "x.hi") if wide else ("f32", "x")
    low, high = polynomial.interval
    lines = [
        f"// {polynomial.formula}, for x in [{low}, {high}].",
        f"// Adds a relative error of 2^{float(mp.log(error, 2)):.1f} to the caller's result.",
        f"ANYBF16_LANE {kind} {polynomial.name}_polynomial({kind} x) {{",
        f"  f32 sum = {literal(narrow[-1])};",
        *(f"  sum = fma(sum, {x}, {literal(c)});" for c in reversed(narrow[:-1])),
    ]
    if wide:
        lines.append("  Wide wide = widen(sum);")
        lines += [f"  wide = horner_step(wide, x, {wide_literal(c)});" for c in reversed(wide)]
    return "\n".join([*lines, f"  return {'wide' if wide else 'sum'};", "}"])


def constants_source() -> str:
    lines = [
        f"ANYBF16_LANE Wide wide_{name}(void) {{ return {wide_literal(value)}; }}"
        for name, value in CONSTANTS.items()
    ]
    rest = literal(f32_parts(CONSTANTS["half_pi"], 3)[2])
    lines += [
        "",
        "// What wide_half_pi leaves out.",
        f"ANYBF16_LANE f32 half_pi_rest(void) {{ return {rest}; }}",
    ]
    return "\n".join(lines)


def two_over_pi_source() -> str:
    words = [int(mp.ldexp(2 / mp.pi, 32 * index)) % 2**32 for index in range(8)]
    lines = [
        "// 2 / pi in base 2^32. Digit 0 is the integer part; the last is digit 7.",
        "ANYBF16_LANE u32 two_over_pi_digit(i32 index) {",
        "  u32 digit = 0u;",
        *(f"  digit = select(index == {i}, {w:#010x}u, digit);" for i, w in enumerate(words) if w),
        "  return digit;",
        "}",
    ]
    return "\n".join(lines)


def main() -> None:
    heading = "// Generated by tools/generate_coefficients.py. Change that, not this."
    polynomials = map(polynomial_source, POLYNOMIALS)
    print(heading, constants_source(), two_over_pi_source(), *polynomials, sep="\n\n")


if __name__ == "__main__":
    main()
