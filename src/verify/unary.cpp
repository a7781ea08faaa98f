// The functions of one bfloat16. Each is checked on every input.

#include "activations.hpp"
#include "definition.hpp"
#include "real.hpp"
#include "samples.hpp"
#include "shortcut.hpp"

namespace anybf16::verify {
namespace {

using MpfrUnary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_rnd_t);

template <class Rule>
Definition on_bits(const char* name, DType result, Rule rule) {
  return {{name, name, {DType::bf16}, result, ""},
          [rule](const Operands& x) -> std::uint64_t { return rule(x[0]); },
          [] { return every_value(DType::bf16); }};
}

Definition rounded(const char* name, MpfrUnary function) {
  return on_bits(name, DType::bf16, [function](std::uint64_t x) {
    return rounded_once(function, Real(DType::bf16, x));
  });
}

Definition composed(const char* name, Formula formula) {
  return on_bits(name, DType::bf16,
                 [formula](std::uint64_t x) { return rounded_formula(formula, x); });
}

int reciprocal(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) { return mpfr_ui_div(y, 1, x, mode); }

// IEEE 754 wants -infinity for -0, where MPFR gives +infinity.
int rsqrt(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  return mpfr_zero_p(x) ? reciprocal(y, x, mode) : mpfr_rec_sqrt(y, x, mode);
}

int frexp_fraction(mpfr_ptr y, mpfr_srcptr x, mpfr_rnd_t mode) {
  mpfr_exp_t exponent = 0;
  return mpfr_frexp(&exponent, y, x, mode);
}

std::uint32_t frexp_exponent(std::uint64_t bits) {
  const Real x(DType::bf16, bits);
  return mpfr_regular_p(x) ? mpfr_get_exp(x) : 0;
}

}  // namespace

std::vector<Definition> unary_definitions() {
  using Bits = std::uint64_t;
  return {
      on_bits("abs", DType::bf16, [](Bits x) { return x & ~sign_bit; }),
      on_bits("negative", DType::bf16, [](Bits x) { return x ^ sign_bit; }),
      rounded("ceil", mpfr_rint_ceil),
      rounded("floor", mpfr_rint_floor),
      rounded("trunc", mpfr_rint_trunc),
      rounded("rint", mpfr_rint_roundeven),
      rounded("round", mpfr_rint_round),
      rounded("reciprocal", reciprocal),
      rounded("sqrt", mpfr_sqrt),
      rounded("rsqrt", rsqrt),
      rounded("cbrt", mpfr_cbrt),
      rounded("exp", mpfr_exp),
      rounded("exp2", mpfr_exp2),
      rounded("exp10", mpfr_exp10),
      rounded("expm1", mpfr_expm1),
      rounded("log", mpfr_log),
      rounded("log2", mpfr_log2),
      rounded("log10", mpfr_log10),
      rounded("log1p", mpfr_log1p),
      rounded("sin", mpfr_sin),
      rounded("cos", mpfr_cos),
      rounded("tan", mpfr_tan),
      rounded("asin", mpfr_asin),
      rounded("acos", mpfr_acos),
      rounded("atan", mpfr_atan),
      rounded("sinh", mpfr_sinh),
      rounded("cosh", mpfr_cosh),
      rounded("tanh", mpfr_tanh),
      rounded("asinh", mpfr_asinh),
      rounded("acosh", mpfr_acosh),
      rounded("atanh", mpfr_atanh),
      rounded("erf", mpfr_erf),
      rounded("erfc", mpfr_erfc),
      composed("sigmoid", sigmoid),
      composed("silu", silu),
      composed("gelu", gelu),
      composed("gelu_tanh", gelu_tanh),
      composed("softplus", softplus),
      on_bits("isnan", DType::boolean, [](Bits x) { return is_nan(x); }),
      on_bits("isinf", DType::boolean, [](Bits x) { return (x & ~sign_bit) == infinity_bits; }),
      on_bits("isfinite", DType::boolean, [](Bits x) { return (x & ~sign_bit) < infinity_bits; }),
      on_bits("signbit", DType::boolean, [](Bits x) { return (x & sign_bit) != 0; }),
      rounded("frexp_fraction", frexp_fraction),
      on_bits("frexp_exponent", DType::i32, frexp_exponent),
      rounded("modf_fraction", mpfr_frac),
  };
}

}  // namespace anybf16::verify
