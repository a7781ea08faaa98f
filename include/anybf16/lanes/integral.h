// Rounding to an integral value. The results are exact, so the f32 functions serve bf16 too.

// x, or for a subnormal that the device would take for zero, a normal number that is as far from
// any other integer.
ANYBF16_LANE f32 kept_from_zero(f32 x) {
#if ANYBF16_FLUSHES_DENORMALS
  return select(is_subnormal(x), copysign_f32(0x1p-126f, x), x);
#else
  return x;
#endif
}

ANYBF16_LANE f32 ceil_f32(f32 x) { return canonical(ceil(kept_from_zero(x))); }
ANYBF16_LANE f32 floor_f32(f32 x) { return canonical(floor(kept_from_zero(x))); }
ANYBF16_LANE f32 trunc_f32(f32 x) { return canonical(trunc(x)); }
ANYBF16_LANE f32 rint_f32(f32 x) { return canonical(rint(x)); }

// Ties go away from zero. Adding a full 1/2 would carry the f32 just below 1/2 up to 1.
ANYBF16_LANE f32 round_f32(f32 x) { return trunc_f32(x + copysign_f32(0x1.fffffep-2f, x)); }

// The step before a conversion to an integer type.
ANYBF16_LANE_CONSTEXPR f32 round_integral_as(f32 x, int mode, u32 random) {
  const i32 fraction_bits = (127 + 23) - biased_exponent(x);
  const u32 rounded =
      shift_right_rounded(significand_bits(x), max(fraction_bits, 1), is_negative(x), mode, random);
  return select(fraction_bits > 0, copysign_f32(to_f32(as_i32(rounded)), x), canonical(x));
}

// The fractional part that C's modf returns. The integral part is trunc_f32.
ANYBF16_LANE f32 modf_fraction_bf16(f32 x) {
  const f32 fraction = copysign_f32(select(is_infinite(x), 0.0f, x - trunc(x)), x);
  return canonical(select(abs_f32(x) < 1.0f, x, fraction));
}
