#pragma once

// Exact numbers, and the one routine that rounds them. No compiler conversion is involved.

// MPFR declares its intmax_t functions only if this header comes first.
#include <cstdint>

#include <mpfr.h>

#include "anybf16/dtype.hpp"

namespace anybf16::verify {

enum class Rounding { nearest_even, toward_zero, up, down, odd };

/// Owns an MPFR number. The default precision holds a value of any dtype exactly.
class Real {
 public:
  explicit Real(mpfr_prec_t precision = 64) { mpfr_init2(value_, precision); }
  /// The value that `bits` encode in `dtype`.
  Real(DType dtype, std::uint64_t bits);
  Real(const Real&) = delete;
  Real& operator=(const Real&) = delete;
  ~Real() { mpfr_clear(value_); }

  operator mpfr_ptr() { return value_; }
  operator mpfr_srcptr() const { return value_; }
  // Some of MPFR's functions are macros that reach into their argument.
  mpfr_srcptr operator->() const { return value_; }

 private:
  mpfr_t value_;
};

/// The fields of an IEEE 754 binary format.
struct Format {
  int exponent_bits;
  int fraction_bits;

  [[nodiscard]] int min_exponent() const { return 2 - (1 << (exponent_bits - 1)); }
  [[nodiscard]] std::uint64_t implicit_one() const { return std::uint64_t{1} << fraction_bits; }
  [[nodiscard]] std::uint64_t sign() const { return implicit_one() << exponent_bits; }
  [[nodiscard]] std::uint64_t infinity() const { return sign() - implicit_one(); }
  [[nodiscard]] std::uint64_t canonical_nan() const { return infinity() | implicit_one() >> 1; }
};

/// `dtype` must be a floating-point type.
Format format_of(DType dtype);

bool is_nan(DType dtype, std::uint64_t bits);

constexpr std::uint64_t all_ones(DType dtype) {
  return ~std::uint64_t{0} >> (64 - 8 * size_of(dtype));
}

/// The bits of `x` rounded once to `dtype`. An integer saturates, and is 0 for NaN.
std::uint64_t encode(const Real& x, DType dtype, Rounding rounding = Rounding::nearest_even);

/// Makes `x` odd if MPFR, which returned `ternary`, truncated it. With two or more bits to spare it
/// then lies on the same side of every bfloat16 and every tie as the exact value.
void mark_if_truncated(Real& x, int ternary);

/// The nearest bfloat16 to the exact value of `function(result, arguments..., mode)`.
template <class Function, class... Arguments>
std::uint64_t rounded_once(Function function, const Arguments&... arguments) {
  // Asking MPFR for 8 bits would round twice where a subnormal has fewer.
  Real result(16);
  mark_if_truncated(result, function(result, arguments..., MPFR_RNDZ));
  return encode(result, DType::bf16);
}

}  // namespace anybf16::verify
