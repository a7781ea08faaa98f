#pragma once

// Estimates in f64. They find inputs near a tie, and settle the rest of a full run's inputs a
// hundred times faster than MPFR.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>

namespace anybf16::verify {

inline constexpr std::uint16_t sign_bit = 0x8000;
inline constexpr std::uint16_t infinity_bits = 0x7f80;

constexpr bool is_nan(std::uint16_t x) { return (x & ~sign_bit) > infinity_bits; }
inline constexpr std::uint16_t nan_bits = 0x7fc0;

/// The value of every bfloat16, indexed by its bits. Every NaN is quiet.
std::span<const double> bf16_values();

/// Where a number lies among the bfloat16 values. Has no branches, so loops over it vectorise.
class Position {
 public:
  explicit Position(double x)
      : x_(x),
        magnitude_(std::min(std::abs(x), 0x1p128)),
        binade_(std::bit_cast<double>(bits_of(std::max(magnitude_, 0x1p-126)) >> 52 << 52)),
        // Doubles of this size are as far apart as the bfloat16 values of the binade.
        offset_(binade_ * 0x1p45) {}

  /// The bits of the nearest bfloat16, ties to even.
  [[nodiscard]] std::uint16_t nearest() const {
    const std::uint64_t steps = bits_of(magnitude_ + offset_) - bits_of(offset_);
    const std::uint64_t base = (bits_of(binade_) - bits_of(0x1p-126)) >> 45;
    const std::uint64_t sign = bits_of(x_) >> 48 & sign_bit;
    return std::isnan(x_) ? nan_bits : sign | (base + steps);
  }

  /// Whether a tie is closer than `ulps` times the distance between two bfloat16 values.
  [[nodiscard]] bool is_near_tie(double ulps) const {
    const double error = std::abs(magnitude_ + offset_ - offset_ - magnitude_);
    return error > binade_ * (0x1p-7 * (0.5 - ulps));
  }

 private:
  static std::uint64_t bits_of(double x) { return std::bit_cast<std::uint64_t>(x); }

  double x_;
  double magnitude_;
  double binade_;
  double offset_;
};

// These agree with the C library's functions on bfloat16 operands, in a fraction of the time: the
// remainders exactly, the others to a few ulp of f64.
double quick_fmod(double a, double b);
double quick_remainder(double a, double b);
double quick_atan2(double a, double b);

inline double quick_hypot(double a, double b) {
  const double length = std::sqrt(a * a + b * b);
  return std::abs(a) == HUGE_VAL || std::abs(b) == HUGE_VAL ? HUGE_VAL : length;
}

}  // namespace anybf16::verify
