// erf and erfc.

ANYBF16_LANE f32 erf_f32(f32 x) {
  const f32 a = magnitude_at_most(x, 4.0f);
  const f32 below_one = fma(a, erf_polynomial(a * a), a);
  // 1 - erfc(a), where erfc is under 1/6 and so its errors count for little.
  const f32 exponent = log2_erfc_polynomial(a - 1.0f);
  const f32 n = rint(exponent);
  const f32 from_one = fma(-quick_exp2_polynomial(exponent - n), power_of_two(to_i32(n)), 1.0f);
  return unless_nan(x, times_sign(select(a < 1.0f, below_one, from_one), x));
}

// Near the subnormals erf is linear, and multiply_f32 keeps those on any device.
ANYBF16_LANE f32 erf_bf16(f32 x) {
  const f32 linear = multiply_f32(x, wide_two_over_sqrt_pi().hi);
  return round_bf16(select(abs_f32(x) < 0x1p-64f, linear, erf_f32(x)));
}

// (z - 2) / (z + 2). The Newton step undoes the rounding of z + 2, which erfc would feel in full.
ANYBF16_LANE f32 erfc_variable(f32 z) {
  const f32 inverse = rounded_quotient(1.0f, z + 2.0f);
  const f32 estimate = fma(-4.0f, inverse, 1.0f);
  const f32 rest = fma(-estimate, z, fma(-2.0f, estimate + 1.0f, z));
  return fma(rest, inverse, estimate);
}

// erfc(z) to 23 bits, for 0 <= z <= 11.3. Taking out the Gaussian and the 1/z decay, as Shepherd
// and Laframboise did, leaves a factor that varies gently between 9/16 and 2/3.
ANYBF16_LANE Scaled erfc_of_positive(Wide z) {
  const Exponential gaussian = short_exp(wide_multiply(z, wide_negate(z)));
  const Wide factor = ordered_sum(0.5625f, scaled_erfc_polynomial(erfc_variable(z.hi)));
  const Wide decayed = wide_divide(factor, wide_add(z, widen(0.5625f)));
  return scaled_by(wide_multiply(ordered_sum(1.0f, gaussian.excess), decayed), gaussian.exponent);
}

// erfc(z), or erfc(-z) = 2 - erfc(z) if `negated`.
ANYBF16_LANE Scaled scaled_erfc(Wide z, mask negated) {
  const Scaled tail = erfc_of_positive(z);
  const Wide rest = wide_add_ordered(widen(2.0f), wide_negate(unscale(tail)));
  return scaled_by(wide_select(negated, rest, tail.fraction), select(negated, 0, tail.exponent));
}

ANYBF16_LANE f32 erfc_f32(f32 x) {
  const Wide z = widen(magnitude_at_most(x, 11.0f));
  return unless_nan(x, collapse_scaled(scaled_erfc(z, is_negative(x))));
}
ANYBF16_LANE f32 erfc_bf16(f32 x) { return round_bf16(erfc_f32(x)); }
