#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <format>
#include <iomanip>
#include <sstream>
#include <string>

#include "anybf16/bfloat16_text.hpp"

namespace anybf16 {
namespace {

constexpr int infinity_bits = 0x7f80;

double value_of(int bits) {
  return bits == infinity_bits ? 0x1p128 : static_cast<double>(bfloat16::from_bits(bits));
}

TEST(Parse, DecidesEveryTieByAllItsDigits) {
  for (int below = 0; below < infinity_bits; ++below) {
    const std::string tie = std::format("{:.140f}", (value_of(below) + value_of(below + 1)) / 2);
    // One less in the last place: the trailing zeros become nines.
    std::string under = tie;
    const std::size_t last = under.find_last_not_of("0.");
    --under[last];
    std::replace(under.begin() + last + 1, under.end(), '0', '9');
    ASSERT_EQ(parse(tie).bits(), below + below % 2) << tie;
    ASSERT_EQ(parse(under).bits(), below) << under;
    ASSERT_EQ(parse("-" + tie + "1").bits(), 0x8000 + below + 1) << tie;
  }
}

TEST(Parse, TakesEveryDecimalForm) {
  for (const char* text : {"1.00390625000000000000001", "+.100390625000000000000001E+1",
                           "00100390625000000000000001.e-23"}) {
    EXPECT_EQ(parse(text).bits(), 0x3f81) << text;
  }
  EXPECT_EQ(parse("-0").bits(), 0x8000);
  EXPECT_EQ(parse("-Infinity").bits(), 0xff80);
  EXPECT_EQ(parse("-nan").bits(), 0x7fc0);
}

TEST(Parse, GoesBeyondTheRangeOfDouble) {
  EXPECT_EQ(parse("1e99999999999999999999999").bits(), infinity_bits);
  EXPECT_EQ(parse("-1e-400").bits(), 0x8000);
  EXPECT_EQ(parse("0." + std::string(500, '0') + "1e100").bits(), 0);
  EXPECT_EQ(parse("1" + std::string(500, '0') + "e-100").bits(), infinity_bits);
}

TEST(Parse, RejectsAnythingElse) {
  for (const char* text : {"", "-", ".", "+-1", "--1", " 1", "1 ", "1e", "1,5", "0x1p3", "one"}) {
    EXPECT_THROW(parse(text), Error) << text;
  }
}

/// The fewest significant digits of any decimal that rounds to `bits`, from its rounding interval.
int fewest_digits(int bits) {
  const double low = (value_of(bits - 1) + value_of(bits)) / 2;
  const double high = (value_of(bits) + value_of(bits + 1)) / 2;
  for (int exponent = 38;; --exponent) {
    const auto guess = static_cast<int>(low / std::pow(10, exponent));
    for (const int digits : {guess, guess + 1}) {
      const double value = std::stod(std::format("{}e{}", digits, exponent));
      const bool inside =
          bits % 2 == 0 ? low <= value && value <= high : low < value && value < high;
      if (inside) return static_cast<int>(std::to_string(digits).size());
    }
  }
}

int significant_digits(std::string text) {
  text = text.substr(0, text.find('e'));
  std::erase(text, '.');
  return static_cast<int>(text.find_last_not_of('0') - text.find_first_not_of('0') + 1);
}

TEST(ToString, IsTheShortestTextThatParsesBack) {
  for (int bits = 1; bits < infinity_bits; ++bits) {
    const std::string text = to_string(bfloat16::from_bits(bits));
    ASSERT_EQ(parse(text).bits(), bits) << text;
    ASSERT_EQ(significant_digits(text), fewest_digits(bits)) << text;
  }
}

TEST(ToString, WritesAsToCharsDoes) {
  EXPECT_EQ(to_string(bfloat16::from_bits(0x3dcd)), "0.1");
  EXPECT_EQ(to_string(bfloat16(-65536)), "-65500");
  EXPECT_EQ(to_string(bfloat16(1e30)), "1e+30");
  EXPECT_EQ(to_string(bfloat16(-0.0)), "-0");
  EXPECT_EQ(to_string(bfloat16::from_bits(0xff80)), "-inf");
  EXPECT_EQ(to_string(bfloat16::from_bits(0x7fc0)), "nan");
}

TEST(Format, IsShortestUnlessAPrecisionOrTypeIsGiven) {
  const bfloat16 tenth(0.1);
  EXPECT_EQ(std::format("{} {:+6} {:.>5} {:e<5}", tenth, tenth, tenth, tenth),
            "0.1   +0.1 ..0.1 0.1ee");
  EXPECT_EQ(std::format("{:f} {:.{}} {:a}", tenth, tenth, 9, tenth),
            "0.100098 0.100097656 1.9ap-4");
  EXPECT_EQ(std::format("{:.3}", bfloat16::from_bits(0x3380)), "5.96e-08");
}

TEST(Streams, WriteAsForFloat) {
  std::ostringstream out;
  out << bfloat16(0.1) << ' ' << std::setprecision(3) << bfloat16::from_bits(0x3380);
  EXPECT_EQ(out.str(), "0.100098 5.96e-08");
}

TEST(Streams, ReadOneNumberAtATime) {
  std::istringstream in(" 1.00390625000000000000001,-2e+1-inf x");
  bfloat16 a{}, b{}, c{};
  char comma = 0;
  EXPECT_TRUE(in >> a >> comma >> b >> c);
  EXPECT_EQ(a.bits(), 0x3f81);
  EXPECT_TRUE(b == bfloat16(-20));
  EXPECT_EQ(c.bits(), 0xff80);
  EXPECT_FALSE(in >> a);
  EXPECT_TRUE(std::istringstream("3") >> a && a == bfloat16(3));
}

}  // namespace
}  // namespace anybf16
