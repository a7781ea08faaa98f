// The lane code as the legalizer calls it. Clang compiles this file to bitcode, once for each kind
// of device. In a signature, and only there, a 16-bit integer stands for a bfloat.

// Each export must be self-contained, because a module receives only the ones that it uses.
#pragma clang attribute push(__attribute__((always_inline)), apply_to = function)
#include "anybf16/lanes/scalar.hpp"
#pragma clang attribute pop

using namespace anybf16::lanes;
using Bits = std::uint16_t;

static f32 lane(Bits x) { return as_f32(u32{x} << 16); }
static Bits bits(f32 x) { return as_u32(x) >> 16; }
static mask is_smaller(Bits a, Bits b) { return is_less(abs_f32(lane(a)), abs_f32(lane(b))); }

#define EXPORT_UNARY(name, suffix) \
  Bits export_##name(Bits x) { return bits(name##suffix(lane(x))); }
#define EXPORT_EXACT(name) EXPORT_UNARY(name, _f32)
#define EXPORT_ROUNDED(name) EXPORT_UNARY(name, _bf16)
#define EXPORT_BINARY(name) \
  Bits export_##name(Bits a, Bits b) { return bits(name##_bf16(lane(a), lane(b))); }

extern "C" {

ANYBF16_EXACT_UNARY_FUNCTIONS(EXPORT_EXACT)
ANYBF16_ROUNDED_UNARY_FUNCTIONS(EXPORT_ROUNDED)
ANYBF16_BINARY_FUNCTIONS(EXPORT_BINARY)
EXPORT_ROUNDED(frexp_fraction)
EXPORT_ROUNDED(modf_fraction)

Bits export_canonical(Bits x) { return bits(canonical(lane(x))); }
Bits export_fma(Bits a, Bits b, Bits c) { return bits(fma_bf16(lane(a), lane(b), lane(c))); }
Bits export_multiply_then_add(Bits a, Bits b, Bits c) {
  return bits(add_bf16(multiply_bf16(lane(a), lane(b)), lane(c)));
}
Bits export_ldexp(Bits x, i32 exponent) { return bits(ldexp_bf16(lane(x), exponent)); }
i32 export_frexp_exponent(Bits x) { return frexp_exponent_bf16(lane(x)); }

// An exponent that f32 cannot hold is far past overflow or underflow; only its parity counts.
Bits export_powi(Bits x, i32 exponent) {
  const i32 bounded = min(max(exponent & ~1, -(1 << 20)), 1 << 20) | (exponent & 1);
  return bits(pow_bf16(lane(x), to_f32(bounded)));
}

// A float that compares as x does, even on a device that takes subnormals for zero.
f32 export_comparable(Bits x) {
  if (!ANYBF16_FLUSHES_DENORMALS) return lane(x);
  return unless_nan(lane(x), copysign_f32(to_f32(x & 0x7fff), lane(x)));
}

// The bit that stands for x's class in the mask of llvm.is.fpclass. After the two kinds of NaN,
// the classes run from -infinity to +infinity, with -0 at place 5 and +0 at place 6.
u32 export_classify(Bits x) {
  const u32 magnitude = x & 0x7fffu;
  const u32 from_zero = (magnitude > 0) + (magnitude >= 0x0080) + (magnitude >= 0x7f80);
  const u32 of_number = select(x > 0x7fff, 5 - from_zero, 6 + from_zero);
  return 1u << select(magnitude > 0x7f80, magnitude >> 6 & 1, of_number);
}

f32 export_to_f32(Bits x) { return lane(x); }

// The bits of a double. A device's own conversion may flush subnormals, and changes a NaN's bits.
std::uint64_t export_to_f64(Bits x) { return std::uint64_t{bf16_to_f64_high(lane(x))} << 32; }

f32 export_odd_from_f64(std::uint64_t x) { return odd_from_f64(x >> 32, x); }
f32 export_odd_from_i64(std::uint64_t x) { return odd_from_i64(x >> 32, x); }
f32 export_odd_from_u64(std::uint64_t x) { return odd_from_u64(x >> 32, x); }
f32 export_odd_from_i32(i32 x) { return odd_from_i64(as_u32(x >> 31), as_u32(x)); }
f32 export_odd_from_u32(u32 x) { return odd_from_u64(0, x); }

// x * 2^exponent, where x has its top bit set unless the exponent is 0.
f32 export_odd_from_scaled_u64(std::uint64_t x, u32 exponent) {
  return as_f32(min(as_u32(export_odd_from_u64(x)) + (min(exponent, 65u) << 23), 0x7f7fffffu));
}

// From f32, under LLVM's names for the rounding modes.
Bits export_tonearest(f32 x) { return bits(round_bf16(x)); }
Bits export_towardzero(f32 x) { return bits(round_bf16_as(x, mode_toward_zero, 0)); }
Bits export_upward(f32 x) { return bits(round_bf16_as(x, mode_up, 0)); }
Bits export_downward(f32 x) { return bits(round_bf16_as(x, mode_down, 0)); }
Bits export_tonearestaway(f32 x) {
  return bits(round_bf16(as_f32(as_u32(x) | select(is_near_tie(x, 0), 1u, 0u))));
}

// OpenCL's built-in functions that have no lane code of their own.

Bits export_fdim(Bits a, Bits b) {
  return bits(select(is_less_equal(lane(a), lane(b)), 0.0f, subtract_bf16(lane(a), lane(b))));
}
Bits export_maxmag(Bits a, Bits b) {
  return select(is_smaller(b, a), a, select(is_smaller(a, b), b, export_fmax(a, b)));
}
Bits export_minmag(Bits a, Bits b) {
  return select(is_smaller(a, b), a, select(is_smaller(b, a), b, export_fmin(a, b)));
}
Bits export_clamp(Bits x, Bits lowest, Bits highest) {
  return bits(fmin_bf16(fmax_bf16(lane(x), lane(lowest)), lane(highest)));
}
Bits export_step(Bits edge, Bits x) {
  return bits(select(is_less(lane(x), lane(edge)), 0.0f, 1.0f));
}
Bits export_sign(Bits x) {
  const f32 unit = select(is_zero(lane(x)), lane(x), copysign_f32(1.0f, lane(x)));
  return bits(select(is_nan(lane(x)), 0.0f, unit));
}
Bits export_mix(Bits x, Bits y, Bits share) {
  return bits(add_bf16(lane(x), multiply_f32(subtract_f32(lane(y), lane(x)), lane(share))));
}

Bits export_fract(Bits x) {
  constexpr f32 below_one = 0x1.fep-1f;
  const f32 fraction = minimum_bf16(subtract_bf16(lane(x), floor_f32(lane(x))), below_one);
  const mask keeps_sign = is_zero(lane(x)) || is_infinite(lane(x));
  return bits(select(keeps_sign, copysign_f32(0.0f, lane(x)), fraction));
}

// As exp(y * log(x)), this has no value for a negative x, nor for 0^0, infinity^0 or 1^infinity.
Bits export_powr(Bits x, Bits y) {
  const f32 base = lane(x);
  const f32 exponent = lane(y);
  const mask undefined = is_less(base, 0.0f) || is_nan(base) || is_nan(exponent) ||
                         (is_zero(exponent) && !is_finite_nonzero(base)) ||
                         (is_infinite(exponent) && x == bits(1.0f));
  return bits(select(undefined, quiet_nan(), pow_bf16(abs_f32(base), exponent)));
}

i32 export_ilogb(Bits x) {
  const i32 extreme = select(is_zero(lane(x)), -__INT_MAX__ - 1, __INT_MAX__);
  return select(is_finite_nonzero(lane(x)), frexp_exponent_bf16(lane(x)) - 1, extreme);
}
Bits export_logb(Bits x) {
  const f32 extreme = select(is_zero(lane(x)), -infinity(), canonical(abs_f32(lane(x))));
  return bits(select(is_finite_nonzero(lane(x)), to_f32(export_ilogb(x)), extreme));
}

// One term of a dot product. The product is exact unless it leaves the range of normal floats.
f32 export_add_product(Bits a, Bits b, f32 total) {
  return add_f32(multiply_f32(lane(a), lane(b)), total);
}

}  // extern "C"
