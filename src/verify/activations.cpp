#include "activations.hpp"

namespace anybf16::verify {
namespace {

// No formula subtracts nearly equal numbers. The worst loss is in gelu_tanh(-256), where exp
// magnifies the rounding errors of its argument by less than 2^21.
constexpr int lost_bits = 32;

// All five functions round to zero long before this. Stopping here bounds the loss of precision,
// and gives -infinity the limit where the formula would multiply it by zero.
constexpr int lowest_argument = -256;

/// The nearest bfloat16 to y (1 + direction 2^-good_bits).
std::uint64_t rounded_bound(const Real& y, int direction, mpfr_prec_t good_bits) {
  Real bound(2 * mpfr_get_prec(y));
  mpfr_set_si_2exp(bound, direction, -good_bits, MPFR_RNDN);
  mpfr_add_ui(bound, bound, 1, MPFR_RNDN);
  mpfr_mul(bound, bound, y, MPFR_RNDN);
  return encode(bound, DType::bf16);
}

}  // namespace

void sigmoid(Real& y, const Real& x) {
  mpfr_neg(y, x, MPFR_RNDN);
  mpfr_exp(y, y, MPFR_RNDN);
  mpfr_add_ui(y, y, 1, MPFR_RNDN);
  mpfr_ui_div(y, 1, y, MPFR_RNDN);
}

void silu(Real& y, const Real& x) {
  sigmoid(y, x);
  mpfr_mul(y, y, x, MPFR_RNDN);
}

// x erfc(-x / sqrt(2)) / 2, since 1 + erf would cancel for negative x.
void gelu(Real& y, const Real& x) {
  mpfr_sqrt_ui(y, 2, MPFR_RNDN);
  mpfr_div(y, x, y, MPFR_RNDN);
  mpfr_neg(y, y, MPFR_RNDN);
  mpfr_erfc(y, y, MPFR_RNDN);
  mpfr_mul(y, y, x, MPFR_RNDN);
  mpfr_div_2ui(y, y, 1, MPFR_RNDN);
}

// x sigmoid(2u) with u = sqrt(2 / pi) (x + 0.044715 x^3), since 1 + tanh(u) would cancel.
void gelu_tanh(Real& y, const Real& x) {
  Real twice_u(mpfr_get_prec(y));
  mpfr_const_pi(twice_u, MPFR_RNDN);
  mpfr_ui_div(twice_u, 8, twice_u, MPFR_RNDN);
  mpfr_sqrt(twice_u, twice_u, MPFR_RNDN);
  mpfr_pow_ui(y, x, 3, MPFR_RNDN);
  mpfr_mul_ui(y, y, 44'715, MPFR_RNDN);
  mpfr_div_ui(y, y, 1'000'000, MPFR_RNDN);
  mpfr_add(y, y, x, MPFR_RNDN);
  mpfr_mul(twice_u, twice_u, y, MPFR_RNDN);
  sigmoid(y, twice_u);
  mpfr_mul(y, y, x, MPFR_RNDN);
}

// max(x, 0) + log1p(exp(-|x|)), since exp(x) can overflow even MPFR's exponent.
void softplus(Real& y, const Real& x) {
  mpfr_setsign(y, x, true, MPFR_RNDN);
  mpfr_exp(y, y, MPFR_RNDN);
  mpfr_log1p(y, y, MPFR_RNDN);
  if (!mpfr_signbit(x)) mpfr_add(y, y, x, MPFR_RNDN);
}

std::uint64_t rounded_formula(Formula formula, std::uint64_t bits) {
  Real x(DType::bf16, bits);
  if (!mpfr_nan_p(x) && mpfr_cmp_si(x, lowest_argument) < 0) {
    mpfr_set_si(x, lowest_argument, MPFR_RNDN);
  }
  // No result is exactly a tie, so some precision tells its side. It can take 256 bits:
  // silu(2^-133) is within a factor 1 + 2^-134 of one.
  for (mpfr_prec_t precision = 64;; precision *= 2) {
    Real y(precision);
    formula(y, x);
    const std::uint64_t inner = rounded_bound(y, -1, precision - lost_bits);
    if (inner == rounded_bound(y, 1, precision - lost_bits)) return inner;
  }
}

}  // namespace anybf16::verify
