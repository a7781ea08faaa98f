// Exchange with the arithmetic types that strict C++20 lacks. This file is built as GNU C++23.

#include <gtest/gtest.h>

#include <bit>
#include <cstdint>
#include <limits>

#include "anybf16/bfloat16.hpp"

#if __has_include(<stdfloat>)
#include <stdfloat>
#endif

namespace anybf16 {
namespace {

#ifdef __STDCPP_BFLOAT16_T__
TEST(ExtendedTypes, StdBfloat16KeepsEveryBit) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto foreign = static_cast<std::bfloat16_t>(bfloat16::from_bits(bits));
    ASSERT_EQ(std::bit_cast<std::uint16_t>(foreign), bits);
    ASSERT_EQ(bfloat16(foreign).bits(), bits);
  }
}
#endif

#ifdef __STDCPP_FLOAT16_T__
TEST(ExtendedTypes, StdFloat16ConvertsAsItsBitsDo) {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    const auto half = std::bit_cast<std::float16_t>(static_cast<std::uint16_t>(bits));
    ASSERT_EQ(bfloat16(half).bits(), bfloat16::from_f16_bits(bits).bits());
    const bfloat16 x = bfloat16::from_bits(bits);
    ASSERT_EQ(std::bit_cast<std::uint16_t>(static_cast<std::float16_t>(x)), x.to_f16_bits());
  }
}
#endif

TEST(ExtendedTypes, Int128RoundsOnceAndSaturates) {
  constexpr __int128 tie = __int128{0x101} << 100;
  EXPECT_EQ(static_cast<double>(bfloat16(tie)), 0x1p108);
  EXPECT_EQ(static_cast<double>(bfloat16(tie + 1)), 0x1.02p108);
  EXPECT_EQ(static_cast<double>(bfloat16(-tie - 1)), -0x1.02p108);
  EXPECT_EQ(static_cast<double>(bfloat16(-tie + 1)), -0x1p108);
  EXPECT_EQ(bfloat16(~static_cast<unsigned __int128>(0), Rounding::down).bits(), 0x7f7f);
  EXPECT_TRUE(static_cast<__int128>(bfloat16(0x1p100)) == __int128{1} << 100);
  EXPECT_TRUE(static_cast<__int128>(bfloat16(-0x1.8p127)) == std::numeric_limits<__int128>::min());
}

}  // namespace
}  // namespace anybf16
