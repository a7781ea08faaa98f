#include "shortcut.hpp"

#include <array>
#include <limits>
#include <numbers>
#include <vector>

#include "real.hpp"

namespace anybf16::verify {
namespace {

// The exponents of bfloat16 run from -133 to 127.
constexpr int widest_gap = 260;

/// 2^gap mod 2m, for each significand m from 128 to 255.
constexpr auto powers_of_two_mod = [] {
  std::array<std::array<std::uint16_t, widest_gap + 1>, 128> table{};
  for (int m = 128; m < 256; ++m) {
    int power = 1;
    for (std::uint16_t& entry : table[m - 128]) {
      entry = power;
      power = 2 * power % (2 * m);
    }
  }
  return table;
}();

/// A number below 2^10 b that equals `a` modulo 2b. Both operands are positive and finite.
double reduced(double a, double b) {
  const auto a_bits = std::bit_cast<std::int64_t>(a);
  const auto b_bits = std::bit_cast<std::int64_t>(b);
  const std::int64_t gap = std::max<std::int64_t>((a_bits >> 52) - (b_bits >> 52), 0);
  return std::bit_cast<double>(a_bits - (gap << 52)) * powers_of_two_mod[b_bits >> 45 & 127][gap];
}

/// a - n b, where n is a / b rounded by `to_integer`. After the reduction the quotient is so short
/// that f64 rounds it to the right integer, and the product and difference are exact.
template <class ToInteger>
double residue(double a, double b, ToInteger to_integer) {
  if (!std::isfinite(a) || std::isnan(b) || b == 0) return std::numeric_limits<double>::quiet_NaN();
  if (std::isinf(b)) return a;
  const double divisor = std::abs(b);
  const double dividend = reduced(std::abs(a), divisor);
  return std::copysign(1.0, a) * (dividend - to_integer(dividend / divisor) * divisor);
}

}  // namespace

std::span<const double> bf16_values() {
  static const auto values = [] {
    std::vector<double> table(1 << 16);
    for (std::size_t bits = 0; bits < table.size(); ++bits) {
      table[bits] = mpfr_get_d(Real(DType::bf16, bits), MPFR_RNDN);
    }
    return table;
  }();
  return values;
}

double quick_fmod(double a, double b) {
  return residue(a, b, [](double quotient) { return static_cast<int>(quotient); });
}

double quick_remainder(double a, double b) {
  return residue(a, b, [](double quotient) { return std::rint(quotient); });
}

double quick_atan2(double a, double b) {
  const double slope = std::abs(a / b);
  if (std::isnan(slope)) return std::atan2(a, b);
  double angle = slope;
  if (slope > 0x1p27) {
    angle = std::numbers::pi / 2 - 1 / slope;
  } else if (slope > 0x1p-27) {
    angle = std::atan(slope);
  }
  return std::copysign(std::signbit(b) ? std::numbers::pi - angle : angle, a);
}

}  // namespace anybf16::verify
