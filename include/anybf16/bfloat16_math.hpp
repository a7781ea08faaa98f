// The math library of bfloat16, for host C++ and for CUDA and SYCL device code. Every function
// returns the exact result rounded once, to nearest even. lanes/function_list.h has the names.
#pragma once

#include <cmath>

#include "anybf16/bfloat16.hpp"

#if defined(__FAST_MATH__) || defined(__ASSOCIATIVE_MATH__)
#error "fast math reorders the exact sums that these functions rely on; build this file without it"
#endif

namespace anybf16 {

#define ANYBF16_EXACT_UNARY(name)                            \
  ANYBF16_HOST_DEVICE inline bfloat16 name(bfloat16 x) {     \
    return bfloat16::from_lane(lanes::name##_f32(x.lane())); \
  }
#define ANYBF16_ROUNDED_UNARY(name)                           \
  ANYBF16_HOST_DEVICE inline bfloat16 name(bfloat16 x) {      \
    return bfloat16::from_lane(lanes::name##_bf16(x.lane())); \
  }
#define ANYBF16_BINARY(name)                                            \
  ANYBF16_HOST_DEVICE inline bfloat16 name(bfloat16 a, bfloat16 b) {    \
    return bfloat16::from_lane(lanes::name##_bf16(a.lane(), b.lane())); \
  }
ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_EXACT_UNARY)
ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_ROUNDED_UNARY)
ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
#undef ANYBF16_EXACT_UNARY
#undef ANYBF16_ROUNDED_UNARY
#undef ANYBF16_BINARY

/// a * b + c.
ANYBF16_HOST_DEVICE inline bfloat16 fma(bfloat16 a, bfloat16 b, bfloat16 c) {
  return bfloat16::from_lane(lanes::fma_bf16(a.lane(), b.lane(), c.lane()));
}

// The rest are as in <cmath>.

ANYBF16_HOST_DEVICE inline bfloat16 ldexp(bfloat16 x, int exponent) {
  return bfloat16::from_lane(lanes::ldexp_bf16(x.lane(), exponent));
}

ANYBF16_HOST_DEVICE inline bfloat16 frexp(bfloat16 x, int* exponent) {
  *exponent = lanes::frexp_exponent_bf16(x.lane());
  return bfloat16::from_lane(lanes::frexp_fraction_bf16(x.lane()));
}

ANYBF16_HOST_DEVICE inline bfloat16 modf(bfloat16 x, bfloat16* integral) {
  *integral = trunc(x);
  return bfloat16::from_lane(lanes::modf_fraction_bf16(x.lane()));
}

ANYBF16_HOST_DEVICE constexpr bool isnan(bfloat16 x) { return lanes::is_nan(x.lane()); }
ANYBF16_HOST_DEVICE constexpr bool isinf(bfloat16 x) { return lanes::is_infinite(x.lane()); }
ANYBF16_HOST_DEVICE constexpr bool isfinite(bfloat16 x) { return lanes::is_finite(x.lane()); }
ANYBF16_HOST_DEVICE constexpr bool isnormal(bfloat16 x) { return lanes::is_normal(x.lane()); }
ANYBF16_HOST_DEVICE constexpr bool signbit(bfloat16 x) { return lanes::is_negative(x.lane()); }

ANYBF16_HOST_DEVICE constexpr int fpclassify(bfloat16 x) {
  if (isnan(x)) return FP_NAN;
  if (isinf(x)) return FP_INFINITE;
  if (isnormal(x)) return FP_NORMAL;
  return x ? FP_SUBNORMAL : FP_ZERO;
}

}  // namespace anybf16
