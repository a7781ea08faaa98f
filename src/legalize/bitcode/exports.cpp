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

}  // extern "C"
