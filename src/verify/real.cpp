#include "real.hpp"

#include <algorithm>

namespace anybf16::verify {
namespace {

void decode_integer(Real& x, DType dtype, std::uint64_t bits) {
  const bool negative = !is_unsigned(dtype) && bits > all_ones(dtype) / 2;
  mpfr_set_uj(x, negative ? -bits & all_ones(dtype) : bits, MPFR_RNDN);
  mpfr_setsign(x, x, negative, MPFR_RNDN);
}

void decode_float(Real& x, Format format, std::uint64_t bits) {
  const std::uint64_t magnitude = bits & ~format.sign();
  if (magnitude > format.infinity()) {
    mpfr_set_nan(x);
  } else if (magnitude == format.infinity()) {
    mpfr_set_inf(x, 1);
  } else {
    // Subnormals and the lowest normal numbers are equally spaced: both are binade 0.
    const std::uint64_t binade = std::max<std::uint64_t>(magnitude >> format.fraction_bits, 1) - 1;
    const auto scale = static_cast<int>(binade) + format.min_exponent() - format.fraction_bits;
    mpfr_set_uj_2exp(x, magnitude - (binade << format.fraction_bits), scale, MPFR_RNDN);
  }
  mpfr_setsign(x, x, magnitude != bits, MPFR_RNDN);
}

void round_to_integer(Real& x, Rounding rounding) {
  switch (rounding) {
    case Rounding::nearest_even: mpfr_roundeven(x, x); return;
    case Rounding::toward_zero: mpfr_trunc(x, x); return;
    case Rounding::up: mpfr_ceil(x, x); return;
    case Rounding::down: mpfr_floor(x, x); return;
    case Rounding::odd:
      if (mpfr_integer_p(x)) return;
      // 2 floor(x / 2) + 1 is the odd one of the two integers around x.
      mpfr_div_2ui(x, x, 1, MPFR_RNDN);
      mpfr_floor(x, x);
      mpfr_mul_2ui(x, x, 1, MPFR_RNDN);
      mpfr_add_ui(x, x, 1, MPFR_RNDN);
      return;
  }
}

std::uint64_t encode_integer(const Real& x, DType dtype, Rounding rounding) {
  if (mpfr_nan_p(x)) return 0;
  const std::uint64_t highest = is_unsigned(dtype) ? all_ones(dtype) : all_ones(dtype) / 2;
  const std::uint64_t lowest = is_unsigned(dtype) ? 0 : highest + 1;
  Real integer;
  mpfr_max(integer, x, Real(dtype, lowest), MPFR_RNDN);
  mpfr_min(integer, integer, Real(dtype, highest), MPFR_RNDN);
  round_to_integer(integer, rounding);
  if (is_unsigned(dtype)) return mpfr_get_uj(integer, MPFR_RNDN);
  return static_cast<std::uint64_t>(mpfr_get_sj(integer, MPFR_RNDN)) & all_ones(dtype);
}

std::uint64_t encode_magnitude(const Real& x, Format format, Rounding rounding) {
  if (mpfr_zero_p(x)) return 0;
  if (mpfr_inf_p(x)) return format.infinity();

  const Rounding outward = mpfr_signbit(x) ? Rounding::down : Rounding::up;
  const bool may_overflow = rounding == Rounding::nearest_even || rounding == outward;
  const long exponent = std::max<long>(mpfr_get_exp(x) - 1, format.min_exponent());
  if (exponent > 1 - format.min_exponent()) return format.infinity() - (may_overflow ? 0 : 1);

  Real steps(std::max<mpfr_prec_t>(mpfr_get_prec(x), 64));
  mpfr_mul_2si(steps, x, format.fraction_bits - exponent, MPFR_RNDN);
  round_to_integer(steps, rounding);
  mpfr_abs(steps, steps, MPFR_RNDN);
  // A count of steps that reaches the next binade carries into the exponent, up to infinity.
  const auto binade = static_cast<std::uint64_t>(exponent - format.min_exponent());
  return (binade << format.fraction_bits) + mpfr_get_uj(steps, MPFR_RNDN);
}

}  // namespace

Real::Real(DType dtype, std::uint64_t bits) : Real() {
  if (is_float(dtype)) {
    decode_float(*this, format_of(dtype), bits);
  } else {
    decode_integer(*this, dtype, bits);
  }
}

Format format_of(DType dtype) {
  switch (dtype) {
    case DType::f16: return {5, 10};
    case DType::f32: return {8, 23};
    case DType::f64: return {11, 52};
    default: return {8, 7};
  }
}

bool is_nan(DType dtype, std::uint64_t bits) {
  return is_float(dtype) && (bits & ~format_of(dtype).sign()) > format_of(dtype).infinity();
}

std::uint64_t encode(const Real& x, DType dtype, Rounding rounding) {
  if (!is_float(dtype)) return encode_integer(x, dtype, rounding);
  const Format format = format_of(dtype);
  if (mpfr_nan_p(x)) return format.canonical_nan();
  return (mpfr_signbit(x) ? format.sign() : 0) | encode_magnitude(x, format, rounding);
}

void mark_if_truncated(Real& x, int ternary) {
  const bool is_odd = mpfr_min_prec(x) == mpfr_get_prec(x);
  if (ternary == 0 || is_odd) return;
  if (mpfr_signbit(x)) {
    mpfr_nextbelow(x);
  } else {
    mpfr_nextabove(x);
  }
}

}  // namespace anybf16::verify
