// The number type's interface. conformance_test.cpp covers its arithmetic on every input.

#include "anybf16/bfloat16.hpp"

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <unordered_set>

#include "anybf16/bfloat16_math.hpp"

namespace anybf16 {
namespace {

using Limits = std::numeric_limits<bfloat16>;

constexpr bfloat16 with_bits(std::uint16_t bits) { return bfloat16::from_bits(bits); }
constexpr std::uint16_t from_f32_bits(std::uint32_t bits) {
  return bfloat16(std::bit_cast<float>(bits)).bits();
}

static_assert(sizeof(bfloat16) == 2 && std::is_trivially_copyable_v<bfloat16> &&
              std::is_trivially_default_constructible_v<bfloat16>);
static_assert(!std::is_convertible_v<float, bfloat16> && !std::is_convertible_v<bfloat16, float>);

// Construction, arithmetic, comparison and conversion are constant expressions.
static_assert((bfloat16(256) + bfloat16(1.0f) - bfloat16(256.0)).bits() == 0);
static_assert((bfloat16(1) / bfloat16(3)).bits() == 0x3eab);
static_assert((bfloat16(3) *= -bfloat16(0.5L)) == bfloat16(-1.5));
static_assert(bfloat16(-1) < bfloat16{} && bfloat16(true) >= bfloat16('\1'));
static_assert(static_cast<int>(bfloat16(-3.7)) == -3 && static_cast<double>(bfloat16(257)) == 256);
static_assert(bfloat16(257, Rounding::up).to_integer<std::uint8_t>() == 255);

TEST(Conversion, RoundsWideTypesOnce) {
  EXPECT_EQ(bfloat16(0x1.0100000001p+0).bits(), 0x3f81);
  EXPECT_EQ(bfloat16(0x1.0000000000001p-134).bits(), 0x0001);
  EXPECT_EQ(bfloat16(std::int64_t{1103806595073}).bits(), 0x5381);
  EXPECT_EQ(bfloat16(511).bits(), 0x4400);
}

TEST(Conversion, RoundsLongDoubleOnce) {
  constexpr long double tie = 0x1.01p0L;
  EXPECT_EQ(bfloat16(tie).bits(), 0x3f80);
  EXPECT_EQ(bfloat16(std::nextafter(tie, 2.0L)).bits(), 0x3f81);
  EXPECT_EQ(bfloat16(-std::nextafter(tie, 2.0L)).bits(), 0xbf81);
  EXPECT_EQ(bfloat16(std::nextafter(0x1.03p0L, 0.0L)).bits(), 0x3f81);
  EXPECT_EQ(bfloat16(std::numeric_limits<long double>::max(), Rounding::down).bits(), 0x7f7f);
  EXPECT_EQ(bfloat16(-std::numeric_limits<long double>::min(), Rounding::down).bits(), 0x8001);
}

TEST(Conversion, RoundsFloatToNearestEven) {
  EXPECT_EQ(from_f32_bits(0x3f80ffff), 0x3f81);
  EXPECT_EQ(from_f32_bits(0x3f808000), 0x3f80);
  EXPECT_EQ(from_f32_bits(0x3f818000), 0x3f82);
}

TEST(Conversion, KeepsNanSubnormalsAndTheOverflowThreshold) {
  for (const std::uint32_t nan : {0x7f800001U, 0xff800100U, 0x7fffffffU}) {
    EXPECT_EQ(from_f32_bits(nan), 0x7fc0);
  }
  EXPECT_EQ(from_f32_bits(0x00030000), 0x0003);
  EXPECT_EQ(from_f32_bits(0x007fffff), 0x0080);
  EXPECT_EQ(from_f32_bits(0x7f7f7fff), 0x7f7f);
  EXPECT_EQ(from_f32_bits(0x7f7f8000), 0x7f80);
}

TEST(Conversion, ToBoolIsFalseOnlyForZeros) {
  EXPECT_FALSE(with_bits(0x8000));
  EXPECT_TRUE(Limits::denorm_min());
  EXPECT_TRUE(Limits::quiet_NaN());
}

// The vectors that Threefry's authors publish for 2x32 with 20 rounds.
TEST(StochasticRounding, DrawsFromThreefry) {
  EXPECT_EQ(random_bits(0, 0), 0x6b200159);
  EXPECT_EQ(random_bits(~std::uint64_t{0}, ~std::uint64_t{0}), 0x1cb996fc);
  EXPECT_EQ(random_bits(0x03707344'13198a2e, 0x85a308d3'243f6a88), 0xc4923a9c);
}

TEST(StochasticRounding, IsUnbiased) {
  constexpr int draws = 100'000;
  constexpr double gap = 0x1p-7;
  for (const double value : {1 + 0.3 * gap, -1 - 0.9 * gap}) {
    double sum = 0;
    for (int i = 0; i < draws; ++i) {
      sum += static_cast<double>(bfloat16(value, Rounding::stochastic, random_bits(7, i)));
    }
    // Four standard deviations, each at most half a gap over the root of the count.
    EXPECT_NEAR(sum / draws, value, 2 * gap / std::sqrt(draws));
  }
}

TEST(NumericLimits, DescribeTheFormat) {
  EXPECT_EQ(static_cast<double>(Limits::epsilon()), std::ldexp(1, 1 - Limits::digits));
  EXPECT_EQ(static_cast<double>(Limits::min()), std::ldexp(0.5, Limits::min_exponent));
  EXPECT_EQ(static_cast<double>(Limits::max()), std::ldexp(1 - 0x1p-8, Limits::max_exponent));
  EXPECT_EQ(static_cast<double>(Limits::denorm_min()), 0x1p-133);
  EXPECT_EQ(static_cast<double>(Limits::round_error()), 0.5);
  EXPECT_TRUE(Limits::lowest() == -Limits::max());
  EXPECT_TRUE(isinf(Limits::infinity()) && isnan(Limits::quiet_NaN()) &&
              isnan(Limits::signaling_NaN()));
}

TEST(Hash, AgreesWithEquality) {
  const std::unordered_set<bfloat16> values = {bfloat16(0.0), bfloat16(-0.0), bfloat16(1),
                                               bfloat16(1.0)};
  EXPECT_EQ(values.size(), 2);
}

TEST(Math, ClassifiesAsFloatDoes) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const bfloat16 x = with_bits(bits);
    ASSERT_EQ(fpclassify(x), std::fpclassify(static_cast<float>(x))) << bits;
  }
}

TEST(Math, SplitsIntoParts) {
  bfloat16 integral{};
  EXPECT_TRUE(modf(bfloat16(-2.75), &integral) == bfloat16(-0.75) && integral == bfloat16(-2));
  int exponent = 0;
  EXPECT_TRUE(frexp(Limits::denorm_min(), &exponent) == bfloat16(0.5) && exponent == -132);
}

TEST(Math, DoesNotRoundTwice) {
  EXPECT_EQ(fma(with_bits(0x3f88), with_bits(0x3f88), with_bits(0x0d80)).bits(), 0x3f91);
  EXPECT_EQ(pow(with_bits(0x4137), with_bits(0x413f)).bits(), 0x547b);
  EXPECT_EQ(atan2(with_bits(0x412b), with_bits(0x3fb2)).bits(), 0x3fb9);
  EXPECT_EQ(rsqrt(with_bits(0x4005)).bits(), 0x3f32);
}

TEST(Math, IsRightAtTheEndsOfTheRange) {
  EXPECT_EQ(erf(with_bits(0x3580)).bits(), 0x3590);
  EXPECT_EQ(silu(with_bits(0x0001)).bits(), 0x0001);
  EXPECT_EQ(sinh(with_bits(0x42b2)).bits(), 0x7f29);
}

TEST(Math, MaximumOrdersZerosAndPassesNanOn) {
  EXPECT_EQ(maximum(bfloat16(0.0), bfloat16(-0.0)).bits(), 0x0000);
  EXPECT_EQ(maximum(bfloat16(-0.0), bfloat16(0.0)).bits(), 0x0000);
  EXPECT_EQ(maximum(Limits::signaling_NaN(), bfloat16(1)).bits(), 0x7fc0);
}

}  // namespace
}  // namespace anybf16
