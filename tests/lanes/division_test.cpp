// The corrections for a device that divides inexactly, on an imitation of the worst that OpenCL
// allows: the processors and runtimes under test all happen to round correctly.

#include <gtest/gtest.h>

#include <cmath>

#include "anybf16/lanes/scalar.hpp"
#include "random_floats.hpp"

namespace anybf16::lanes::inexact {
namespace {

int error_in_ulp = 0;

struct f32 {
  float value;
  f32(float x) : value(x) {}
  operator float() const { return value; }
};

f32 spoiled(float x) { return is_finite_nonzero(x) ? as_f32(as_u32(x) + error_in_ulp) : x; }
f32 operator/(f32 a, f32 b) { return spoiled(a.value / b.value); }
f32 operator/(float a, f32 b) { return spoiled(a / b.value); }
f32 sqrt(f32 x) { return spoiled(std::sqrt(x.value)); }

#undef ANYBF16_DIVIDES_INEXACTLY
#define ANYBF16_DIVIDES_INEXACTLY 1
#define ANYBF16_LANE
#include "anybf16/lanes/division.h"

TEST(InexactDevice, StillDividesAndTakesRootsCorrectly) {
  for (const auto [x, y] : lanes_test::float_pairs(1 << 17)) {
    // Fractions, as the lane code passes.
    const float a = split_f32(x).fraction;
    const float b = split_f32(y).fraction;
    for (error_in_ulp = -3; error_in_ulp <= 3; ++error_in_ulp) {
      ASSERT_EQ(as_u32(canonical(rounded_quotient(a, b))), as_u32(canonical(a / b)))
          << a << " / " << b;
      for (const float square : {a, a + a}) {
        ASSERT_EQ(as_u32(canonical(rounded_root(square))), as_u32(canonical(std::sqrt(square))))
            << square;
      }
    }
  }
}

}  // namespace
}  // namespace anybf16::lanes::inexact
