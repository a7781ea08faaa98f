// What a test can ask of a device, in the subset common to C++ and OpenCL C.
#ifndef ANYBF16_TESTS_LANES_DEVICES_OPERATIONS_H
#define ANYBF16_TESTS_LANES_DEVICES_OPERATIONS_H

#include "anybf16/lanes/function_list.h"

// These exist for f32 as well as for bf16.
#define ANYBF16_TEST_F32_FUNCTIONS(X) \
  ANYBF16_EXACT_UNARY_FUNCTIONS(X)    \
  ANYBF16_ROUNDED_UNARY_FUNCTIONS(X)  \
  ANYBF16_BINARY_FUNCTIONS(X)

// The names are those of the conformance checker.
// clang-format off
#define ANYBF16_TEST_FUNCTIONS(X)                                             \
  ANYBF16_TEST_F32_FUNCTIONS(X)                                               \
  X(fma) X(ldexp) X(frexp_fraction) X(frexp_exponent) X(modf_fraction)        \
  X(isnan) X(isinf) X(isfinite) X(signbit)                                    \
  X(equal) X(not_equal) X(less) X(less_equal) X(greater) X(greater_equal)     \
  X(cast)
// clang-format on

#define ANYBF16_TEST_ENUMERATOR(name) function_##name,
enum { ANYBF16_TEST_FUNCTIONS(ANYBF16_TEST_ENUMERATOR) };
#undef ANYBF16_TEST_ENUMERATOR

// The values of anybf16::DType.
enum {
  type_bf16,
  type_f16,
  type_f32,
  type_f64,
  type_i8,
  type_i16,
  type_i32,
  type_i64,
  type_u8,
  type_u16,
  type_u32,
  type_u64
};

typedef struct {
  int function;
  int from, to;  // The types of the first operand and of the result.
  int mode;      // Of a cast.
} Operation;

// Stochastic casts draw their bits from this seed and this index plus the element's own. Both use
// all 64 bits.
#define ANYBF16_TEST_SEED 0x0123456789abcdefUL
#define ANYBF16_TEST_FIRST_INDEX 0xffffff00UL

#endif  // ANYBF16_TESTS_LANES_DEVICES_OPERATIONS_H
