// What all kernels share: the element types, and the addressing of strided tensors.
//
// Every argument is a pointer or a long. Macros that the host defines give the types and sizes, so
// no kernel depends on an exact shape.

typedef long i64;
typedef ulong u64;
#include "core/wide_functions.h"

#define JOIN_NOW(a, b) a##b
#define JOIN(a, b) JOIN_NOW(a, b)

// How each dtype is stored. An f64 is its bits, so that any device can move it.
typedef ushort bfloat16_bits, float16_bits, uint16_bits;
typedef float float32_bits;
typedef ulong float64_bits, uint64_bits;
typedef signed char int8_bits;
typedef short int16_bits;
typedef int int32_bits;
typedef long int64_bits;
typedef uchar uint8_bits, bool_bits;
typedef uint uint32_bits;
#define STORED(dtype) JOIN(dtype, _bits)

// From storage to the accumulator type, and back with one rounding.
#define LOAD(dtype) JOIN(load_, dtype)
#define STORE(dtype) JOIN(store_, dtype)

ANYBF16_LANE ushort high_half(f32 x) { return (ushort)(as_u32(x) >> 16); }
ANYBF16_LANE f32 load_bfloat16(ushort x) { return as_f32((u32)x << 16); }
ANYBF16_LANE f32 load_float16(ushort x) { return f16_to_f32(x); }
ANYBF16_LANE ushort store_float16(f32 x) { return (ushort)f32_to_f16(x); }
#define load_float32(x) (x)
#define store_float32(x) canonical(x)
#define load_int64(x) (x)
#define store_int64(x) (x)
#define load_uint64(x) (x)
#define store_uint64(x) (x)
#ifndef ANYBF16_NO_F64
typedef double f64;
#define load_float64(x) as_double(x)
ANYBF16_LANE ulong store_float64(f64 x) { return isnan(x) ? 0x7ff8000000000000ul : as_ulong(x); }
#endif

// Native instructions have NaNs of their own.
ANYBF16_LANE ushort with_canonical_nan(ushort x) { return (x & 0x7fff) > 0x7f80 ? 0x7fc0 : x; }

ANYBF16_LANE ushort store_bfloat16(f32 x) {
#if NATIVE_CONVERSION
  return with_canonical_nan(native_to_bf16(x));
#else
  return high_half(round_bf16(x));
#endif
}

// ACC, the accumulator type, is f32, f64, i64 or u64. ON_ACC(add) is then add_f32, and so on.
#define ON_ACC(function) JOIN(function##_, ACC)
#define from_bits_f32(x) as_f32((u32)(x))
#define from_bits_f64(x) as_double(x)
#define from_bits_i64(x) (x)
#define from_bits_u64(x) ((u64)(x))
#define multiply_add_f32(a, b, c) fma(a, b, c)
#define multiply_add_f64(a, b, c) fma(a, b, c)
#define multiply_add_i64(a, b, c) add_i64(multiply_i64(a, b), c)
#define multiply_add_u64(a, b, c) ((a) * (b) + (c))

// Long work is cut into several launches, so every kernel's first argument is `first_group`.
#define group_id() (first_group + group_in_launch())
#define global_id() (group_id() * GROUP + local_id())

// A tensor argument: its buffer, and the element at which it starts.
#define TENSOR(dtype, name) GLOBAL STORED(dtype) * name, long name##_start
#define WORDS(name) GLOBAL const long* name

// A GPU keeps arrays in registers only if the loops over them are unrolled.
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

// Four f32 and eight bf16, which move with one load or store of 128 bits.
typedef struct ALIGNED(16) {
  float at[4];
} Four;
typedef struct ALIGNED(16) {
  uint pairs[4];
} Eight;

#define NEGATIVE_ZERO 0x8000u  // In bf16.

ANYBF16_LANE Eight eight_of(uint bits) {
  Eight x;
  EACH(e, 4) x.pairs[e] = bits << 16 | bits;
  return x;
}

// The first or the last four, widened.
ANYBF16_LANE Four half_of(Eight x, int side) {
  Four y;
  EACH(e, 2) {
    y.at[2 * e] = as_f32(x.pairs[2 * side + e] << 16);
    y.at[2 * e + 1] = as_f32(x.pairs[2 * side + e] & 0xffff0000u);
  }
  return y;
}

// Four more terms of a chain of FMAs.
ANYBF16_LANE float chained(Four a, Four b, float chain) {
  EACH(e, 4) chain = fma(a.at[e], b.at[e], chain);
  return chain;
}

// RUN neighbouring elements, which move with one wide load or store.
#define DECLARE_RUN(name, dtype)                                                                \
  typedef struct ALIGNED(RUN * sizeof(STORED(dtype)) < 16 ? RUN * sizeof(STORED(dtype)) : 16) { \
    STORED(dtype) at[RUN];                                                                      \
  } name

// A loop over the first `count` of an item's RUN elements.
#if LANES > 1
#define FOR_RUN(e, count) VECTOR_LOOP(e, count)
#else
#define FOR_RUN(e, count) EACH(e, RUN) if (e < (count))
#endif

// Of two numbers that are not negative. Dividing 64 bits is several times slower.
ANYBF16_LANE long quotient(long a, long b) {
  return (a | b) >> 32 == 0 ? (uint)a / (uint)b : a / b;
}

#ifdef OPERANDS
// A layout lists axes, fastest first. Each is an extent and then a stride for each operand.
#define AXIS_WORDS (1 + OPERANDS)

// Moves each operand's position on by element `index` of the `count` axes at `axes`. `count` is an
// int because Mesa 22.3 skips a loop that counts an int up to a long of 1.
ANYBF16_LANE void advance(WORDS(axes), int count, long index, long* positions) {
  for (int axis = 0; axis < count; ++axis, axes += AXIS_WORDS) {
    const long rest = axis + 1 < count ? quotient(index, axes[0]) : 0;
    const long along = index - rest * axes[0];
#pragma unroll
    for (int i = 0; i < OPERANDS; ++i) positions[i] += along * axes[1 + i];
    index = rest;
  }
}
#endif

// `fault` is three words for the host to read: the kind, and for an index, itself and its extent.
ANYBF16_LANE void report_fault(GLOBAL long* fault, long kind, long index, long extent) {
  if (fault[0] != 0) return;  // Later faults may only follow from the first.
  fault[0] = kind;
  fault[1] = index;
  fault[2] = extent;
}
