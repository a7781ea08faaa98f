// The fields of an f32: classification and sign operations. These work on bits, so they
// keep a NaN's bits and see subnormals on any device.

// The vocabulary has no mask literals.
ANYBF16_LANE_CONSTEXPR mask no_lanes(void) { return as_i32(0u) != 0; }

ANYBF16_LANE_CONSTEXPR f32 quiet_nan(void) { return as_f32(0x7fc00000u); }
ANYBF16_LANE_CONSTEXPR f32 infinity(void) { return as_f32(0x7f800000u); }

ANYBF16_LANE_CONSTEXPR u32 sign_bits(f32 x) { return as_u32(x) & 0x80000000u; }
ANYBF16_LANE_CONSTEXPR u32 magnitude_bits(f32 x) { return as_u32(x) & 0x7fffffffu; }
ANYBF16_LANE_CONSTEXPR i32 biased_exponent(f32 x) { return as_i32(magnitude_bits(x) >> 23); }

// The 24-bit integer that a finite x is a multiple of, with the hidden bit unless x is subnormal.
ANYBF16_LANE_CONSTEXPR u32 significand_bits(f32 x) {
  return (as_u32(x) & 0x007fffffu) | select(biased_exponent(x) == 0, 0u, 0x00800000u);
}

// True for -0 and for a NaN whose sign bit is set.
ANYBF16_LANE_CONSTEXPR mask is_negative(f32 x) { return as_i32(x) < 0; }
ANYBF16_LANE_CONSTEXPR mask is_infinite(f32 x) { return magnitude_bits(x) == 0x7f800000u; }
ANYBF16_LANE_CONSTEXPR mask is_finite(f32 x) { return as_i32(magnitude_bits(x)) < 0x7f800000; }

ANYBF16_LANE_CONSTEXPR mask is_zero(f32 x) {
#if ANYBF16_FLUSHES_DENORMALS
  // LLVM rewrites the plain test as x == 0, which flushing makes true of subnormals.
  return as_f32(magnitude_bits(x) ^ 0x3f800000u) == 1.0f;
#else
  return magnitude_bits(x) == 0u;
#endif
}

// Each of these tests both ends of a range at once: below the range the subtraction wraps around.
ANYBF16_LANE_CONSTEXPR mask is_subnormal(f32 x) { return magnitude_bits(x) - 1u < 0x007fffffu; }
ANYBF16_LANE_CONSTEXPR mask is_normal(f32 x) {
  return magnitude_bits(x) - 0x00800000u < 0x7f000000u;
}
ANYBF16_LANE_CONSTEXPR mask is_finite_nonzero(f32 x) {
  return magnitude_bits(x) - 1u < 0x7f7fffffu;
}

// Hardware disagrees on the sign and payload of a computed NaN.
ANYBF16_LANE_CONSTEXPR f32 canonical(f32 x) { return select(is_nan(x), quiet_nan(), x); }

// The result of a function of x, given its value wherever x is a number.
ANYBF16_LANE_CONSTEXPR f32 unless_nan(f32 x, f32 value) {
  return select(is_nan(x), quiet_nan(), value);
}

ANYBF16_LANE_CONSTEXPR f32 abs_f32(f32 x) { return as_f32(magnitude_bits(x)); }
ANYBF16_LANE_CONSTEXPR f32 negative_f32(f32 x) { return as_f32(as_u32(x) ^ 0x80000000u); }
ANYBF16_LANE_CONSTEXPR f32 copysign_f32(f32 x, f32 source) {
  return as_f32(magnitude_bits(x) | sign_bits(source));
}
ANYBF16_LANE_CONSTEXPR f32 copysign_bf16(f32 x, f32 source) { return copysign_f32(x, source); }

// x times the sign of `source`.
ANYBF16_LANE_CONSTEXPR f32 times_sign(f32 x, f32 source) {
  return as_f32(as_u32(x) ^ sign_bits(source));
}
