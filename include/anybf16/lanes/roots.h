// Square roots and hypot.

// split_f32 with an even exponent, and so a fraction in [1/2, 2).
ANYBF16_LANE Split split_evenly(f32 x) {
  const Split parts = split_f32(x);
  const i32 odd = parts.exponent & 1;
  const Split even = {parts.fraction * power_of_two(odd), parts.exponent - odd};
  return even;
}

ANYBF16_LANE f32 sqrt_f32(f32 x) {
#if ANYBF16_FLUSHES_DENORMALS || ANYBF16_DIVIDES_INEXACTLY
  const Split parts = split_evenly(x);
  return canonical(rounded_root(parts.fraction) * power_of_two(parts.exponent >> 1));
#else
  return canonical(sqrt(x));
#endif
}
ANYBF16_LANE f32 sqrt_bf16(f32 x) { return round_bf16(sqrt_f32(x)); }

ANYBF16_LANE f32 rsqrt_f32(f32 x) {
  const Split parts = split_evenly(x);
  const Wide inverse = wide_divide(widen(1.0f), wide_sqrt(widen(parts.fraction)));
  const f32 value = collapse(inverse) * power_of_two(-(parts.exponent >> 1));
  const f32 at_limit = select(is_zero(x), copysign_f32(infinity(), x), 0.0f);
  return canonical(select(is_zero(x) || x == infinity(), at_limit, value));
}
ANYBF16_LANE f32 rsqrt_bf16(f32 x) { return round_bf16(rsqrt_f32(x)); }

ANYBF16_LANE_LARGE Scaled hypot_scaled(f32 a, f32 b) {
  const Split large = split_f32(as_f32(max(magnitude_bits(a), magnitude_bits(b))));
  const Split small = split_f32(as_f32(min(magnitude_bits(a), magnitude_bits(b))));
  const i32 gap = min(max(small.exponent - large.exponent, -20), 0);
  const f32 aligned = small.fraction * power_of_two(gap);
  const Wide squares =
      wide_add(exact_product(large.fraction, large.fraction), exact_product(aligned, aligned));
  // An infinity wins even over a NaN.
  const Wide root = wide_select(is_infinite(a) || is_infinite(b), widen(infinity()),
                                wide_normalize(wide_sqrt(squares)));
  return scaled_by(root, large.exponent);
}

ANYBF16_LANE f32 hypot_f32(f32 a, f32 b) { return scaled_to_f32(hypot_scaled(a, b)); }

ANYBF16_LANE f32 hypot_bf16(f32 a, f32 b) {
  // The margin covers one rounding and the 3 ulp that OpenCL allows its sqrt.
  const f32 estimate = sqrt(fma(a, a, b * b));
  if (any_lane(is_near_tie(estimate, 4) || !is_moderate(a) || !is_moderate(b))) {
    return scaled_to_bf16(hypot_scaled(a, b));
  }
  return round_bf16(estimate);
}
