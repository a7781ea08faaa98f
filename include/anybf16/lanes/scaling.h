// Moving between a number and its fraction and exponent. A function works on fractions, far from
// overflow and from subnormals, and puts the exponent back last.

// The value fraction * 2^exponent.
typedef struct {
  f32 fraction;
  i32 exponent;
} Split;

// The value fraction * 2^exponent, where the fraction is near 1 but in no fixed interval.
typedef struct {
  Wide fraction;
  i32 exponent;
} Scaled;

ANYBF16_LANE Scaled scaled_by(Wide fraction, i32 exponent) {
  const Scaled scaled = {fraction, exponent};
  return scaled;
}

// C's frexp: the fraction's magnitude is in [1/2, 1). Zeros, infinities and NaN are their own
// fraction, with exponent 0.
ANYBF16_LANE_CONSTEXPR Split split_f32(f32 x) {
  // A subnormal is its bits times 2^-149, and converting that integer normalises it.
  const mask subnormal = biased_exponent(x) == 0;
  const f32 normal = select(subnormal, to_f32(as_i32(magnitude_bits(x))), x);
  const f32 fraction = as_f32(sign_bits(x) | 0x3f000000u | (as_u32(normal) & 0x007fffffu));
  const i32 exponent = biased_exponent(normal) - select(subnormal, 126 + 149, 126);
  const mask regular = is_finite_nonzero(x);
  const Split parts = {select(regular, fraction, x), select(regular, exponent, 0)};
  return parts;
}

// The high half of x as an f64; the low half is 0. A conversion instruction would make a signalling
// NaN quiet, and might flush a subnormal.
ANYBF16_LANE_CONSTEXPR u32 bf16_to_f64_high(f32 x) {
  const Split parts = split_f32(x);
  const i32 exponent = select(is_finite(x), select(is_zero(x), 0, parts.exponent + 1022), 2047);
  return sign_bits(x) | (as_u32(exponent) << 20) | ((as_u32(parts.fraction) & 0x007fffffu) >> 3);
}

// 2^exponent, for an exponent in [-126, 127].
ANYBF16_LANE f32 power_of_two(i32 exponent) { return as_f32(as_u32(exponent + 127) << 23); }

// x rounded once, to nearest even, to an f32 whose low `unused_bits` are zero. The fraction's hi
// must be the f32 nearest to it; if that is zero, infinite or NaN, it is the result.
ANYBF16_LANE f32 round_scaled(Scaled x, int unused_bits) {
  const f32 hi = x.fraction.hi;
  const f32 lo = x.fraction.lo;
  // lo only ever breaks a tie, so a quarter of an ulp in its direction stands for it.
  const u32 nudge = select(lo == 0.0f, 0u, select(sign_bits(lo) == sign_bits(hi), 1u, ~0u));
  const i32 exponent = biased_exponent(hi) + x.exponent;
  const u32 rounded = shift_right_rounded((significand_bits(hi) << 2) + nudge,
                                          2 + unused_bits + max(1 - exponent, 0), is_negative(hi),
                                          mode_nearest_even, 0u);
  // The hidden bit of a normal result adds the last 1 to the exponent field.
  const u32 bits = (as_u32(min(max(exponent - 1, 0), 254)) << 23) + (rounded << unused_bits);
  return select(is_finite_nonzero(hi), as_f32(sign_bits(hi) | min(bits, 0x7f800000u)),
                canonical(hi));
}

ANYBF16_LANE f32 scaled_to_f32(Scaled x) { return round_scaled(x, 0); }
ANYBF16_LANE f32 scaled_to_bf16(Scaled x) { return round_scaled(x, 16); }

// x * 2^exponent rounded once, for an exponent in [-252, 254] and a normal x * 2^(exponent / 2).
ANYBF16_LANE f32 scale_f32(f32 x, i32 exponent) {
#if ANYBF16_FLUSHES_DENORMALS
  return scaled_to_f32(scaled_by(widen(x), exponent));
#else
  const i32 first = exponent >> 1;
  return x * power_of_two(first) * power_of_two(exponent - first);
#endif
}

// collapse for a scaled value, with an exponent that scale_f32 takes.
ANYBF16_LANE f32 collapse_scaled(Scaled x) { return scale_f32(collapse(x.fraction), x.exponent); }

// x as a plain pair. Below 2^-60, where it can only be a negligible term of a sum, it stops
// shrinking, so that no subnormal arises.
ANYBF16_LANE Wide unscale(Scaled x) {
  return wide_scale(x.fraction, power_of_two(max(x.exponent, -60)));
}

ANYBF16_LANE f32 ldexp_bf16(f32 x, i32 exponent) {
  const Split parts = split_f32(x);
  const i32 bounded = min(max(exponent, -512), 512);
  return scaled_to_bf16(scaled_by(widen(parts.fraction), parts.exponent + bounded));
}

ANYBF16_LANE f32 frexp_fraction_bf16(f32 x) { return canonical(split_f32(x).fraction); }
ANYBF16_LANE i32 frexp_exponent_bf16(f32 x) { return split_f32(x).exponent; }
