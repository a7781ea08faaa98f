// Any operation, through the header for OpenCL C kernels.

#include "anybf16/bfloat16_opencl.h"
#include "operations.h"

static bf16 cast_from(int type, ulong x, int mode, uint random) {
  switch (type) {
    case type_f16: return bf16_from_f16_bits_as(x, mode, random);
    case type_f32:
      return mode == mode_nearest_even ? bf16_from_float(as_float((uint)x))
                                       : bf16_from_float_as(as_float((uint)x), mode, random);
    case type_f64: return bf16_from_f64_bits_as(x, mode, random);
    case type_u64: return bf16_from_ulong_as(x, mode, random);
    default: return bf16_from_long_as(x, mode, random);
  }
}

static ulong cast_to(int type, bf16 x, int mode, uint random) {
  switch (type) {
    case type_f16: return bf16_to_f16_bits_as(x, mode, random);
    case type_f32: return as_uint(bf16_to_float(x));
    case type_f64: return bf16_to_f64_bits(x);
    case type_i8: return bf16_to_char_as(x, mode, random);
    case type_i16: return bf16_to_short_as(x, mode, random);
    case type_i32: return bf16_to_int_as(x, mode, random);
    case type_i64: return bf16_to_long_as(x, mode, random);
    case type_u8: return bf16_to_uchar_as(x, mode, random);
    case type_u16: return bf16_to_ushort_as(x, mode, random);
    case type_u32: return bf16_to_uint_as(x, mode, random);
    default: return bf16_to_ulong_as(x, mode, random);
  }
}

static float evaluate_f32(int function, float a, float b) {
#define ANYBF16_UNARY(name) \
  case function_##name: return name##_f32(a);
#define ANYBF16_BINARY(name) \
  case function_##name: return name##_f32(a, b);
  switch (function) {
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
    default: return 0;
  }
#undef ANYBF16_UNARY
#undef ANYBF16_BINARY
}

static ulong evaluate_bf16(int function, bf16 a, ulong second, bf16 c) {
  const bf16 b = bf16_from_bits(second);
  const int field = a.bits >> 7 & 0xff;
  int exponent;
  bf16 integral;
#define ANYBF16_UNARY(name) \
  case function_##name: return bf16_##name(a).bits;
#define ANYBF16_BINARY(name) \
  case function_##name: return bf16_##name(a, b).bits;
  switch (function) {
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
    case function_fma: return bf16_fma(a, b, c).bits;
    case function_ldexp: return bf16_ldexp(a, second).bits;
    case function_frexp_fraction: return bf16_frexp(a, &exponent).bits;
    case function_frexp_exponent: bf16_frexp(a, &exponent); return exponent;
    case function_modf_fraction: return bf16_modf(a, &integral).bits;
    case function_isnan: return bf16_isnan(a);
    case function_isinf: return bf16_isinf(a);
    // The checker has no isnormal, so a wrong one spoils this.
    case function_isfinite:
      return bf16_isfinite(a) ^ (bf16_isnormal(a) != (field != 0 && field != 0xff));
    case function_signbit: return bf16_signbit(a);
    case function_equal: return bf16_equal(a, b);
    case function_not_equal: return !bf16_equal(a, b);
    case function_less: return bf16_less(a, b);
    case function_less_equal: return bf16_less_equal(a, b);
    case function_greater: return bf16_less(b, a);
    case function_greater_equal: return bf16_less_equal(b, a);
    default: return 0;
  }
#undef ANYBF16_UNARY
#undef ANYBF16_BINARY
}

kernel void evaluate(Operation operation, global const ulong* operands, global ulong* results) {
  const size_t i = get_global_id(0);
  const ulong3 x = vload3(i, operands);
  if (operation.function == function_cast) {
    const uint random = bf16_random_bits(ANYBF16_TEST_SEED, ANYBF16_TEST_FIRST_INDEX + i);
    // The built-in select, which takes its condition last, must have survived the header.
    results[i] = select(cast_to(operation.to, bf16_from_bits(x.s0), operation.mode, random),
                        (ulong)cast_from(operation.from, x.s0, operation.mode, random).bits,
                        (ulong)(operation.to == type_bf16));
  } else if (operation.from == type_bf16) {
    results[i] =
        evaluate_bf16(operation.function, bf16_from_bits(x.s0), x.s1, bf16_from_bits(x.s2));
  } else {
    results[i] =
        as_uint(evaluate_f32(operation.function, as_float((uint)x.s0), as_float((uint)x.s1)));
  }
}
