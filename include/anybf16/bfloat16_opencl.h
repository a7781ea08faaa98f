// bfloat16 and its math library for OpenCL C 1.2 kernels. It needs no extension, and gives the same
// bits as the C++ headers. Build the program with -I and the folder that holds anybf16/.
//
// `mode` is one of mode_nearest_even, mode_toward_zero, mode_up, mode_down, mode_odd and
// mode_stochastic. Only the last reads `random`, which should come from bf16_random_bits.
#ifndef ANYBF16_BFLOAT16_OPENCL_H
#define ANYBF16_BFLOAT16_OPENCL_H

#include "anybf16/lanes/opencl.h"

// A struct, so that `a + b` is an error and not an addition of the bits. A buffer of these has the
// layout of an array of anybf16::bfloat16.
typedef struct {
  ushort bits;
} bf16;

static inline bf16 bf16_from_bits(ushort bits) {
  const bf16 x = {bits};
  return x;
}
static inline bf16 bf16_from_lane(float lane) { return bf16_from_bits(as_uint(lane) >> 16); }

static inline float bf16_to_float(bf16 x) { return as_float((uint)x.bits << 16); }
static inline bf16 bf16_from_float(float x) { return bf16_from_lane(round_bf16(x)); }

static inline uint bf16_random_bits(ulong seed, ulong index) {
  return random_bits(seed >> 32, seed, index >> 32, index);
}

static inline bf16 bf16_from_float_as(float x, int mode, uint random) {
  return bf16_from_lane(round_bf16_as(x, mode, random));
}
static inline bf16 bf16_from_long_as(long x, int mode, uint random) {
  return bf16_from_float_as(odd_from_i64(x >> 32, x), mode, random);
}
static inline bf16 bf16_from_ulong_as(ulong x, int mode, uint random) {
  return bf16_from_float_as(odd_from_u64(x >> 32, x), mode, random);
}

// A device need not have double or half, so these take their bits.
static inline bf16 bf16_from_f64_bits_as(ulong bits, int mode, uint random) {
  return bf16_from_float_as(odd_from_f64(bits >> 32, bits), mode, random);
}
static inline bf16 bf16_from_f16_bits_as(ushort bits, int mode, uint random) {
  return bf16_from_float_as(f16_to_f32(bits), mode, random);
}
static inline ulong bf16_to_f64_bits(bf16 x) {
  return (ulong)bf16_to_f64_high(bf16_to_float(x)) << 32;
}
static inline ushort bf16_to_f16_bits_as(bf16 x, int mode, uint random) {
  return f32_to_f16_as(bf16_to_float(x), mode, random);
}

// bf16_to_int_as and the like. They saturate, and give 0 for NaN, which not every runtime's
// convert_uint_sat does.
#define ANYBF16_TO_INTEGER(type)                                              \
  static inline type bf16_to_##type##_as(bf16 x, int mode, uint random) {     \
    const float integral = round_integral_as(bf16_to_float(x), mode, random); \
    return is_nan(integral) ? 0 : convert_##type##_sat(integral);             \
  }
ANYBF16_TO_INTEGER(char)
ANYBF16_TO_INTEGER(uchar)
ANYBF16_TO_INTEGER(short)
ANYBF16_TO_INTEGER(ushort)
ANYBF16_TO_INTEGER(int)
ANYBF16_TO_INTEGER(uint)
ANYBF16_TO_INTEGER(long)
ANYBF16_TO_INTEGER(ulong)
#undef ANYBF16_TO_INTEGER

// bf16_exp, bf16_add and the rest of lanes/function_list.h.
#define ANYBF16_EXACT_UNARY(name) \
  static inline bf16 bf16_##name(bf16 x) { return bf16_from_lane(name##_f32(bf16_to_float(x))); }
#define ANYBF16_ROUNDED_UNARY(name) \
  static inline bf16 bf16_##name(bf16 x) { return bf16_from_lane(name##_bf16(bf16_to_float(x))); }
#define ANYBF16_BINARY(name)                                                \
  static inline bf16 bf16_##name(bf16 a, bf16 b) {                          \
    return bf16_from_lane(name##_bf16(bf16_to_float(a), bf16_to_float(b))); \
  }
ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_EXACT_UNARY)
ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_ROUNDED_UNARY)
ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
#undef ANYBF16_EXACT_UNARY
#undef ANYBF16_ROUNDED_UNARY
#undef ANYBF16_BINARY

static inline bf16 bf16_fma(bf16 a, bf16 b, bf16 c) {
  return bf16_from_lane(fma_bf16(bf16_to_float(a), bf16_to_float(b), bf16_to_float(c)));
}

static inline bf16 bf16_ldexp(bf16 x, int exponent) {
  return bf16_from_lane(ldexp_bf16(bf16_to_float(x), exponent));
}

static inline bf16 bf16_frexp(bf16 x, int* exponent) {
  *exponent = frexp_exponent_bf16(bf16_to_float(x));
  return bf16_from_lane(frexp_fraction_bf16(bf16_to_float(x)));
}

static inline bf16 bf16_modf(bf16 x, bf16* integral) {
  *integral = bf16_trunc(x);
  return bf16_from_lane(modf_fraction_bf16(bf16_to_float(x)));
}

static inline bool bf16_isnan(bf16 x) { return is_nan(bf16_to_float(x)); }
static inline bool bf16_isinf(bf16 x) { return is_infinite(bf16_to_float(x)); }
static inline bool bf16_isfinite(bf16 x) { return is_finite(bf16_to_float(x)); }
static inline bool bf16_isnormal(bf16 x) { return is_normal(bf16_to_float(x)); }
static inline bool bf16_signbit(bf16 x) { return is_negative(bf16_to_float(x)); }

static inline bool bf16_equal(bf16 a, bf16 b) {
  return is_equal(bf16_to_float(a), bf16_to_float(b));
}
static inline bool bf16_less(bf16 a, bf16 b) { return is_less(bf16_to_float(a), bf16_to_float(b)); }
static inline bool bf16_less_equal(bf16 a, bf16 b) {
  return is_less_equal(bf16_to_float(a), bf16_to_float(b));
}

#endif  // ANYBF16_BFLOAT16_OPENCL_H
