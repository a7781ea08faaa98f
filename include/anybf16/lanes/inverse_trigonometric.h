// asin, acos, atan and atan2: each is the direction of some point.

// The direction of the point (run, rise), or (-run, rise) if `leftward`, to 34 bits. Neither
// coordinate is negative. The fraction's hi is the nearest f32.
ANYBF16_LANE_LARGE Scaled wide_angle(Scaled rise, Scaled run, mask leftward) {
  // A smaller slope is scaled up to 2^-14 and its arctangent scaled back. That moves the result by
  // 2^-30 of itself, but keeps the cubic term, which decides when the slope is exactly a tie.
  const i32 gap = rise.exponent - run.exponent;
  const i32 near_gap = min(max(gap, -14), 14);
  const Wide y = wide_scale(rise.fraction, power_of_two(near_gap));
  const mask steep = y.hi > run.fraction.hi;
  const Wide small = wide_select(steep, run.fraction, y);
  const Wide large = wide_select(steep, y, run.fraction);

  // Above tan(pi/8), measure from the diagonal.
  const mask diagonal = small.hi > large.hi * 0.41421356f;
  const Wide slope = wide_divide(wide_select(diagonal, wide_subtract(small, large), small),
                                 wide_select(diagonal, wide_add(small, large), large));
  const Scaled offset =
      scaled_by(wide_multiply(slope, wide_atan_polynomial(wide_multiply(slope, slope))),
                min(gap - near_gap, near_gap - gap));

  // The axis or diagonal that the offset starts from, in quarter turns.
  const f32 in_quadrant = select(diagonal, 0.5f, select(steep, 1.0f, 0.0f));
  const f32 base = select(leftward, 2.0f - in_quadrant, in_quadrant);
  const Wide signed_offset = wide_negate_if(leftward, wide_negate_if(steep, unscale(offset)));
  const Wide sum = wide_add(wide_times(wide_half_pi(), base), signed_offset);
  return scaled_by(wide_select(base == 0.0f, wide_normalize(offset.fraction), sum),
                   select(base == 0.0f, offset.exponent, 0));
}

// |x| as a coordinate. Zero and infinity become so small and so large that no other case is needed.
ANYBF16_LANE Scaled coordinate(f32 x, i32 exponent_of_zero) {
  const Split parts = split_f32(abs_f32(x));
  const i32 exponent =
      select(is_zero(x), exponent_of_zero, select(is_finite(x), parts.exponent, 512));
  return scaled_by(widen(select(is_finite_nonzero(x), parts.fraction, 0.5f)), exponent);
}

// |atan2(y, x)|. Of two zeros, y counts as the smaller.
ANYBF16_LANE Scaled wide_atan2(f32 y, f32 x) {
  return wide_angle(coordinate(y, -1024), coordinate(x, -512), is_negative(x));
}

ANYBF16_LANE f32 with_atan2_special_cases(f32 y, f32 x, f32 magnitude) {
  return select(is_nan(x) || is_nan(y), quiet_nan(), times_sign(magnitude, y));
}

ANYBF16_LANE f32 atan2_f32(f32 y, f32 x) {
  return with_atan2_special_cases(y, x, scaled_to_f32(wide_atan2(y, x)));
}

ANYBF16_LANE f32 atan2_bf16(f32 y, f32 x) {
  const mask steep = abs_f32(y) > abs_f32(x);
  const f32 large = magnitude_at_least(select(steep, y, x), 0x1p-60f);
  const f32 slope = abs_f32(select(steep, x, y)) / large;
  const f32 offset = rounded_product(slope, quick_atan_polynomial(slope * slope));
  const f32 in_quadrant = select(steep, wide_half_pi().hi - offset, offset);
  const f32 estimate =
      select(is_negative(x), fma(wide_half_pi().hi, 2.0f, -in_quadrant), in_quadrant);
  // The margin covers the polynomial, the roundings and the 2.5 ulp that OpenCL allows a division.
  if (any_lane(is_near_tie(estimate, 24) || !is_moderate(x) || !is_moderate(y))) {
    return with_atan2_special_cases(y, x, scaled_to_bf16(wide_atan2(y, x)));
  }
  return times_sign(round_bf16(estimate), y);
}

// quarter_turns * pi/2 + factor * (head + tail). The factor is a power of two or its negative, and
// the tail is far smaller than the head.
ANYBF16_LANE f32 angle_from_axis(f32 quarter_turns, f32 factor, f32 head, f32 tail) {
  return fma(factor, head, rounded_product(quarter_turns, wide_half_pi().hi)) +
         fma(factor, tail, rounded_product(quarter_turns, wide_half_pi().lo));
}

// Above 1, atan(a) = pi/2 - atan(1 / a).
ANYBF16_LANE f32 atan_f32(f32 x) {
  const f32 a = magnitude_at_most(x, 0x1p30f);
  const mask steep = a > 1.0f;
  const f32 slope = select(steep, rounded_quotient(1.0f, a), a);
  const f32 square = slope * slope;
  const f32 tail = rounded_product(slope * square, atan_polynomial(square));
  return odd_function(
      x, angle_from_axis(select(steep, 1.0f, 0.0f), select(steep, -1.0f, 1.0f), slope, tail));
}

// asin|x|, or if `folded`, asin(sqrt((1 - |x|) / 2)), which is half of acos|x|. Either argument
// must be at most 1/2.
ANYBF16_LANE Wide small_arcsine(f32 x, mask folded) {
  const f32 square = select(folded, fma(abs_f32(x), -0.5f, 0.5f), x * x);
  const f32 sine = select(folded, rounded_root(square), abs_f32(x));
  // The root's rounding error counts most near 1/2, where it is about equal to the remainder.
  const f32 rest = select(folded, fma(-sine, sine, square), 0.0f);
  return wide_pair(sine, fma(sine * square, asin_polynomial(square), rest));
}

ANYBF16_LANE f32 asin_f32(f32 x) {
  const mask folded = abs_f32(x) > 0.5f;
  const Wide angle = small_arcsine(x, folded);
  return odd_function(x, angle_from_axis(select(folded, 1.0f, 0.0f), select(folded, -2.0f, 1.0f),
                                         angle.hi, angle.lo));
}

ANYBF16_LANE f32 acos_f32(f32 x) {
  const mask folded = abs_f32(x) > 0.5f;
  const Wide angle = small_arcsine(x, folded);
  const f32 axis = select(folded, select(is_negative(x), 2.0f, 0.0f), 1.0f);
  return canonical(
      angle_from_axis(axis, times_sign(select(folded, 2.0f, -1.0f), x), angle.hi, angle.lo));
}

// sqrt(1 - x^2), which is NaN for |x| > 1.
ANYBF16_LANE Scaled other_leg(f32 x) {
  return scaled_by(wide_sqrt(wide_add(widen(1.0f), exact_product(-x, x))), 0);
}

ANYBF16_LANE f32 asin_bf16(f32 x) {
  const Scaled leg = scaled_by(widen(abs_f32(x)), 0);
  return round_bf16(odd_function(x, collapse(wide_angle(leg, other_leg(x), no_lanes()).fraction)));
}

ANYBF16_LANE f32 acos_bf16(f32 x) {
  const Scaled leg = scaled_by(widen(abs_f32(x)), 0);
  return round_bf16(collapse(wide_angle(other_leg(x), leg, is_negative(x)).fraction));
}

ANYBF16_LANE f32 atan_bf16(f32 x) {
  return round_bf16(odd_function(x, collapse_scaled(wide_atan2(x, 1.0f))));
}
