#include "anybf16/array.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace anybf16 {
namespace {

Tensor filled(std::uint16_t bits, const Dims& shape) {
  return contiguous(Tensor::copy_of(&bits, DType::bf16, {}).broadcast_to(shape));
}

testing::AssertionResult all_are(const Tensor& x, std::uint16_t bits) {
  const auto* first = x.data<std::uint16_t>();
  const auto wrong = x.size() - std::count(first, first + x.size(), bits);
  return testing::AssertionResult(wrong == 0) << wrong << " elements differ";
}

/// A caller that flushes subnormals and rounds up.
class HostileCaller : public testing::Test {
 protected:
  HostileCaller() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);
#else
    __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
  }
  ~HostileCaller() override { std::fesetenv(&saved_); }

  static bool flushes() {
    volatile float least_normal = 0x1p-126f;
    return least_normal / 2 == 0;
  }

 private:
  std::fenv_t saved_{};
};

TEST_F(HostileCaller, ChangesNoResultOnAnyThreadAndKeepsItsState) {
  ASSERT_TRUE(flushes());
  for (const std::int64_t n : {1, 1 << 20}) {
    EXPECT_TRUE(all_are(multiply(filled(0x0080, {n}), filled(0x3f00, {n})), 0x0040));
    EXPECT_TRUE(all_are(add(filled(0x0000, {n}), 0x1p-130), 0x0008));
    EXPECT_TRUE(all_are(sin(filled(0x0003, {n})), 0x0003));
    EXPECT_TRUE(all_are(sum(filled(0x0001, {n, 4}), {Dims{1}}), 0x0004));
  }
  EXPECT_TRUE(all_are(matmul(filled(0x0001, {300, 64}), filled(0x3f80, {64, 300})), 0x0040));
  EXPECT_TRUE(flushes());
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
}

TEST(Array, WorksInTheCallersMemory) {
  std::vector<bfloat16> values{bfloat16(1), bfloat16(2), bfloat16(3), bfloat16(4)};
  const Tensor x = Tensor::borrow(values.data(), DType::bf16, {2, 2});
  subtract(10, x.transpose({1, 0}), x);
  EXPECT_EQ(values, (std::vector{bfloat16(9), bfloat16(7), bfloat16(8), bfloat16(6)}));
}

TEST(Array, ACostlyFunctionIsTheSameBeforeAndAfterItBecomesATable) {
  const Tensor threes = filled(0x4040, {4096});
  for (int call = 0; call < 64; ++call) {
    EXPECT_TRUE(all_are(pow(threes, 3), 0x41d8));  // 27
    EXPECT_TRUE(all_are(pow(threes, 4), 0x42a2));  // 81
  }
}

TEST(Array, AnIntegerOutsideTheArraysRangeComparesByItsValueAndIsOtherwiseRefused) {
  const std::uint8_t byte = 200;
  const Tensor small = Tensor::borrow(&byte, DType::u8, {});
  EXPECT_TRUE(*less(small, 256).data<bool>());
  EXPECT_TRUE(*less(-1, small).data<bool>());
  EXPECT_FALSE(*equal(small, 456).data<bool>());
  EXPECT_EQ(*minimum(small, 255).data<std::uint8_t>(), 200);
  EXPECT_THROW(minimum(small, 256), Error);
  EXPECT_THROW(add(small, -1), Error);

  const std::int64_t minus_one = -1;
  const Tensor wide = Tensor::borrow(&minus_one, DType::i64, {});
  EXPECT_TRUE(*not_equal(wide, UINT64_MAX).data<bool>());
  EXPECT_TRUE(*greater(wide.bit_cast(DType::u64), -1).data<bool>());
}

TEST(Array, ALongDoubleIsRoundedOnce) {
  const long double above_a_tie = std::nextafter(1 + 0x1p-8L, 2.0L);
  EXPECT_TRUE(all_are(add(filled(0, {1}), above_a_tie), 0x3f81));
  EXPECT_TRUE(all_are(add(filled(0, {1}), -above_a_tie), 0xbf81));
}

TEST(Array, AnErrorStartsWithTheFunctionsName) {
  const auto message_of = [](const auto& call) -> std::string {
    try {
      call();
    } catch (const Error& error) {
      return error.what();
    }
    return "no error";
  };
  EXPECT_EQ(message_of([] { add(filled(0, {2}), filled(0, {3})); }),
            "add: shapes [2] and [3] do not broadcast");
  EXPECT_EQ(message_of([] { exp(Tensor()); }), "exp: an operand is no tensor");
}

}  // namespace
}  // namespace anybf16
