// pow and cbrt, as 2^(y log2 x).

// |x|^y for a finite, nonzero x and a finite y. The exponent's rounding error grows with its size,
// which leaves 39 good bits at the ends of the range.
ANYBF16_LANE_LARGE Scaled wide_pow(f32 x, f32 y) {
  const Scaled power = wide_exp2(wide_times(wide_log2(widen(x)), y));
  // Some powers, such as 17^2, are exactly a tie, and rounding noise must not break it. A search of
  // all bf16 pairs shows that no inexact power comes this close to one.
  const Wide fraction = wide_normalize(power.fraction);
  const f32 lo = select(abs_f32(fraction.lo) < 0x1p-39f, 0.0f, fraction.lo);
  return scaled_by(wide_pair(fraction.hi, lo), power.exponent);
}

// IEEE 754's pow, given |x|^y for a finite, nonzero x and a finite y.
ANYBF16_LANE f32 with_pow_special_cases(f32 x, f32 y, f32 of_magnitude) {
  const mask integer = as_u32(trunc(y)) == as_u32(y);
  const mask odd = integer && trunc(y * 0.5f) != y * 0.5f;
  const mask grows =
      (abs_f32(x) > 1.0f && !is_negative(y)) || (abs_f32(x) < 1.0f && is_negative(y));
  const f32 limit = select(grows, infinity(), select(abs_f32(x) == 1.0f, 1.0f, 0.0f));
  const f32 magnitude = select(is_finite_nonzero(x) && is_finite(y), of_magnitude, limit);
  const mask undefined =
      is_nan(x) || is_nan(y) || (is_negative(x) && is_finite_nonzero(x) && !integer);
  const f32 value =
      select(undefined, quiet_nan(), select(odd, times_sign(magnitude, x), magnitude));
  return select(x == 1.0f || is_zero(y), 1.0f, value);
}

ANYBF16_LANE f32 pow_f32(f32 x, f32 y) {
  return with_pow_special_cases(x, y, scaled_to_f32(wide_pow(x, y)));
}

// y may be any f32, as an ONNX exponent is. The result is then rounded once from 39 bits.
ANYBF16_LANE f32 pow_bf16(f32 x, f32 y) {
  const Split parts = split_around_one(x);
  const f32 offset = parts.fraction - 1.0f;
  const f32 logarithm = fma(offset, quick_log2_polynomial(offset), to_f32(parts.exponent));
  const f32 exponent = between(rounded_product(y, logarithm), -160.0f, 160.0f);
  const f32 n = rint(exponent);
  const f32 estimate = scale_f32(quick_exp2_polynomial(exponent - n), to_i32(n));
  // The exponent is good to 2^-21.2 of itself, which is 5 ulp of the power for each unit.
  const i32 margin = to_i32(fma(abs_f32(exponent), 5.0f, 8.0f));
  f32 magnitude = round_bf16(estimate);
  if (any_lane(is_near_tie(estimate, margin))) magnitude = scaled_to_bf16(wide_pow(x, y));
  return with_pow_special_cases(x, y, magnitude);
}

ANYBF16_LANE f32 cbrt_f32(f32 x) {
  const f32 root = collapse_scaled(wide_exp2(wide_divide(wide_log2(widen(x)), widen(3.0f))));
  return select(is_finite_nonzero(x), times_sign(root, x), canonical(x));
}
ANYBF16_LANE f32 cbrt_bf16(f32 x) { return round_bf16(cbrt_f32(x)); }
