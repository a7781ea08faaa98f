// The activation functions of neural networks. silu and both forms of gelu are x times a gate that
// rises from 0 through 1/2 at x = 0 to 1.

// factor / (1 + e^exponent), for an exponent in [-21, 128] and |factor| < 2^30. Both sides of the
// fraction are divided by the power of two in e^exponent, so that nothing overflows.
ANYBF16_LANE f32 times_logistic(f32 factor, Wide exponent) {
  const Exponential power = short_exp(exponent);
  // That divisor can be beyond the range of f32, so it is applied in two steps.
  const f32 first_step = power_of_two(64 - power.exponent);
  const Wide ones = ordered_sum(1.0f, rounded_product(first_step, 0x1p-64f));
  return ieee_divide(ieee_multiply(ieee_multiply(factor, first_step), 0x1p-64f),
                     ones.hi + (ones.lo + power.excess));
}

// 1 / (1 + e^-t) for t = +-magnitude, to 40 bits. It is 1/2 + t/4 - t^3/48 + ..., and the first two
// terms often make a bf16 tie, which the third breaks by less than times_logistic could see.
ANYBF16_LANE Scaled wide_logistic(Wide magnitude, mask negative) {
  const Scaled decay = wide_exp(wide_negate(magnitude));
  const Wide denominator = wide_add_ordered(widen(1.0f), unscale(decay));
  return scaled_by(wide_divide(wide_select(negative, decay.fraction, widen(1.0f)), denominator),
                   select(negative, decay.exponent, 0));
}

ANYBF16_LANE Scaled sigmoid_gate(f32 x) {
  return wide_logistic(widen(magnitude_at_most(x, 120.0f)), is_negative(x));
}

// The normal distribution function, erfc(-x / sqrt 2) / 2.
ANYBF16_LANE Scaled gelu_gate(f32 x) {
  const Wide z = wide_times(wide_sqrt_half(), magnitude_at_most(x, 15.5f));
  const Scaled twice = scaled_erfc(z, !is_negative(x));
  return scaled_by(twice.fraction, twice.exponent - 1);
}

// The gate of gelu_tanh is (1 + tanh u) / 2 = sigmoid(2u). This is 2u = sqrt(8 / pi) (x + 0.044715
// x^3).
ANYBF16_LANE Wide gelu_tanh_logit(f32 x) {
  const Wide cubic = wide_multiply(wide_gelu_tanh_cubic(), exact_product(x, x));
  return wide_times(wide_add(wide_gelu_tanh_linear(), cubic), x);
}

ANYBF16_LANE Scaled gelu_tanh_gate(f32 x) {
  return wide_logistic(gelu_tanh_logit(magnitude_at_most(x, 11.5f)), is_negative(x));
}

// x times a gate whose argument was cut off. Beyond +-128 every gate is fully open or shut.
ANYBF16_LANE f32 with_gate_special_cases(f32 x, f32 product) {
  const f32 saturated = select(is_negative(x), 0.0f, x);
  return unless_nan(x, copysign_f32(select(abs_f32(x) < 128.0f, product, saturated), x));
}

ANYBF16_LANE f32 gated_bf16(f32 x, Scaled gate) {
  const Split parts = split_f32(x);
  const Wide product = wide_normalize(wide_times(gate.fraction, parts.fraction));
  return with_gate_special_cases(
      x, scaled_to_bf16(scaled_by(product, gate.exponent + parts.exponent)));
}

// Half of a subnormal can be a tie, which the gate breaks by a margin that no arithmetic here could
// see. Taking the gate at 2^-16 instead breaks it the same way, and changes no other result.
ANYBF16_LANE f32 off_centre(f32 x) { return copysign_f32(magnitude_at_least(x, 0x1p-16f), x); }

ANYBF16_LANE f32 sigmoid_f32(f32 x) {
  return unless_nan(x, times_logistic(1.0f, widen(-between(x, -105.0f, 20.0f))));
}

ANYBF16_LANE f32 silu_f32(f32 x) {
  const f32 bounded = between(x, -110.0f, 20.0f);
  return unless_nan(x, select(x > 20.0f, x, times_logistic(bounded, widen(-bounded))));
}

ANYBF16_LANE f32 gelu_f32(f32 x) {
  const Scaled gate = gelu_gate(x);
  const f32 product = fma(x, gate.fraction.hi, x * gate.fraction.lo);
  return with_gate_special_cases(x, scale_f32(product, gate.exponent));
}

ANYBF16_LANE f32 gelu_tanh_f32(f32 x) {
  const f32 bounded = between(x, -11.5f, 5.5f);
  return unless_nan(x, select(x > 5.5f, x, times_logistic(bounded, gelu_tanh_logit(-bounded))));
}

// log(1 + e^x) = max(x, 0) + log(1 + e^-|x|). Beyond +-18 that is x or e^x to f32 precision.
ANYBF16_LANE f32 softplus_f32(f32 x) {
  const Scaled decay = wide_exp(widen(-magnitude_at_most(x, 120.0f)));
  const Wide logarithm = wide_log(wide_add(widen(1.0f), unscale(decay)));
  const f32 central = collapse(wide_add(widen(select(is_negative(x), 0.0f, x)), logarithm));
  const f32 outer = select(is_negative(x), collapse_scaled(decay), x);
  return unless_nan(x, select(abs_f32(x) < 18.0f, central, outer));
}

ANYBF16_LANE f32 sigmoid_bf16(f32 x) {
  return round_bf16(unless_nan(x, collapse_scaled(sigmoid_gate(x))));
}
ANYBF16_LANE f32 silu_bf16(f32 x) { return gated_bf16(x, sigmoid_gate(off_centre(x))); }
ANYBF16_LANE f32 gelu_bf16(f32 x) { return gated_bf16(x, gelu_gate(off_centre(x))); }
ANYBF16_LANE f32 gelu_tanh_bf16(f32 x) { return gated_bf16(x, gelu_tanh_gate(off_centre(x))); }
ANYBF16_LANE f32 softplus_bf16(f32 x) { return round_bf16(softplus_f32(x)); }
