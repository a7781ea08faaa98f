// The hyperbolic functions and their inverses.

// (e^|x| + sign * e^-|x|) / 2. From 2^-13 up, the difference loses at most 12 of its 45 bits.
ANYBF16_LANE f32 half_exp_sum(f32 x, f32 sign_of_second) {
  const Scaled first = wide_exp(widen(magnitude_at_most(x, 90.0f)));
  const Scaled second =
      scaled_by(wide_divide(widen(sign_of_second), first.fraction), -2 * first.exponent);
  return collapse_scaled(scaled_by(wide_add(first.fraction, unscale(second)), first.exponent - 1));
}

ANYBF16_LANE f32 sinh_f32(f32 x) { return odd_function(x, half_exp_sum(x, -1.0f)); }
ANYBF16_LANE f32 cosh_f32(f32 x) { return unless_nan(x, half_exp_sum(x, 1.0f)); }

ANYBF16_LANE f32 tanh_f32(f32 x) {
  const f32 a = magnitude_at_most(x, 10.0f);
  const f32 square = a * a;
  const f32 below_one = fma(a * square, tanh_polynomial(square), a);
  // 1 - 2 / (e^2a + 1), where the quotient is under 1/4 and so its errors count for little.
  const Exponential power = short_exp(widen(a + a));
  const f32 unit = power_of_two(power.exponent);
  const f32 from_one = 1.0f - rounded_quotient(2.0f, fma(power.excess, unit, unit + 1.0f));
  return odd_function(x, select(a < 1.0f, below_one, from_one));
}

// log(x + sqrt(x^2 + offset)) for x >= 0. From 2^30 up that is log(2x), and x^2 might overflow.
ANYBF16_LANE f32 log_of_root_sum(f32 x, f32 offset) {
  const mask large = x > 0x1p30f;
  const Wide sum = wide_add(widen(x), wide_sqrt(wide_add(exact_product(x, x), widen(offset))));
  const Wide logarithm =
      wide_add(wide_log2(wide_select(large, widen(x), sum)), widen(select(large, 1.0f, 0.0f)));
  return select(is_infinite(x), x, collapse(wide_multiply(logarithm, wide_ln_2())));
}

ANYBF16_LANE f32 asinh_f32(f32 x) { return odd_function(x, log_of_root_sum(abs_f32(x), 1.0f)); }

ANYBF16_LANE f32 acosh_f32(f32 x) {
  return select(x >= 1.0f, log_of_root_sum(x, -1.0f), quiet_nan());
}

ANYBF16_LANE f32 atanh_f32(f32 x) {
  const f32 a = abs_f32(x);
  const Wide ratio = wide_normalize(wide_divide(ordered_sum(1.0f, a), ordered_sum(1.0f, -a)));
  const f32 outside = select(a == 1.0f, infinity(), quiet_nan());
  return odd_function(x, select(a < 1.0f, collapse(wide_log(ratio)) * 0.5f, outside));
}

ANYBF16_LANE f32 sinh_bf16(f32 x) { return round_bf16(sinh_f32(x)); }
ANYBF16_LANE f32 cosh_bf16(f32 x) { return round_bf16(cosh_f32(x)); }
ANYBF16_LANE f32 tanh_bf16(f32 x) { return round_bf16(tanh_f32(x)); }
ANYBF16_LANE f32 asinh_bf16(f32 x) { return round_bf16(asinh_f32(x)); }
ANYBF16_LANE f32 acosh_bf16(f32 x) { return round_bf16(acosh_f32(x)); }
ANYBF16_LANE f32 atanh_bf16(f32 x) { return round_bf16(atanh_f32(x)); }
