// The activation functions of neural networks. silu and both forms of gelu are x times a gate that
// rises from 0 through 1/2 at x = 0 to 1.

// 1 / (1 + e^-t), given decay = e^-|t|. Neither side of 0 can then overflow or cancel.
ANYBF16_LANE Scaled logistic(mask negative, Scaled decay) {
  const Wide denominator = wide_add_ordered(widen(1.0f), unscale(decay));
  return scaled_by(wide_divide(wide_select(negative, decay.fraction, widen(1.0f)), denominator),
                   select(negative, decay.exponent, 0));
}

// -|x|, no lower than -limit.
ANYBF16_LANE f32 negated_magnitude(f32 x, f32 limit) { return at_least(-abs_f32(x), -limit); }

ANYBF16_LANE Scaled short_sigmoid(f32 x) {
  return logistic(is_negative(x), short_exp_scaled(widen(negated_magnitude(x, 120.0f))));
}

// sigmoid(x) = 1/2 + x/4 - x^3/48 + ..., and the first two terms often make a bf16 tie. The third
// is too small for the short evaluation to see.
ANYBF16_LANE Scaled wide_sigmoid(f32 x) {
  return logistic(is_negative(x), wide_exp(widen(negated_magnitude(x, 120.0f))));
}

// The normal distribution function, erfc(-x / sqrt 2) / 2.
ANYBF16_LANE Scaled gelu_gate(f32 x) {
  const Wide z = wide_times(wide_sqrt_half(), at_most(abs_f32(x), 15.5f));
  const Scaled twice = scaled_erfc(z, !is_negative(x));
  return scaled_by(twice.fraction, twice.exponent - 1);
}

// (1 + tanh u) / 2 = sigmoid(2u), with u = sqrt(2 / pi) (x + 0.044715 x^3).
ANYBF16_LANE Scaled gelu_tanh_gate(f32 x) {
  const f32 a = negated_magnitude(x, 11.5f);
  const Wide slope =
      wide_add(wide_gelu_tanh_linear(), wide_multiply(wide_gelu_tanh_cubic(), exact_product(a, a)));
  return logistic(is_negative(x), short_exp_scaled(wide_times(slope, a)));
}

// Beyond +-128 every gate is fully open or shut, though its argument was cut off before.
ANYBF16_LANE f32 with_gate_special_cases(f32 x, f32 of_magnitude) {
  const f32 saturated = select(is_negative(x), 0.0f, x);
  return unless_nan(x, copysign_f32(select(abs_f32(x) < 128.0f, of_magnitude, saturated), x));
}

ANYBF16_LANE f32 gated_f32(f32 x, Scaled gate) {
  const f32 product = fma(x, gate.fraction.hi, x * gate.fraction.lo);
  return with_gate_special_cases(x, scale_f32(product, gate.exponent));
}

ANYBF16_LANE f32 gated_bf16(f32 x, Scaled gate) {
  const Split parts = split_f32(x);
  const Wide product = wide_normalize(wide_times(gate.fraction, parts.fraction));
  return with_gate_special_cases(
      x, scaled_to_bf16(scaled_by(product, gate.exponent + parts.exponent)));
}

// Half of a subnormal can be a tie, which the gate breaks by a margin that no arithmetic here could
// see. Taking the gate at 2^-16 instead breaks it the same way, and changes no other result.
ANYBF16_LANE f32 off_centre(f32 x) { return copysign_f32(at_least(abs_f32(x), 0x1p-16f), x); }

ANYBF16_LANE f32 sigmoid_f32(f32 x) {
  const Scaled value = short_sigmoid(x);
  return unless_nan(x, scale_f32(value.fraction.hi + value.fraction.lo, value.exponent));
}
ANYBF16_LANE f32 sigmoid_bf16(f32 x) {
  return round_bf16(unless_nan(x, collapse_scaled(wide_sigmoid(x))));
}

ANYBF16_LANE f32 silu_f32(f32 x) { return gated_f32(x, short_sigmoid(x)); }
ANYBF16_LANE f32 silu_bf16(f32 x) { return gated_bf16(x, wide_sigmoid(off_centre(x))); }

ANYBF16_LANE f32 gelu_f32(f32 x) { return gated_f32(x, gelu_gate(x)); }
ANYBF16_LANE f32 gelu_bf16(f32 x) { return gated_bf16(x, gelu_gate(off_centre(x))); }

ANYBF16_LANE f32 gelu_tanh_f32(f32 x) { return gated_f32(x, gelu_tanh_gate(x)); }
ANYBF16_LANE f32 gelu_tanh_bf16(f32 x) { return gated_bf16(x, gelu_tanh_gate(off_centre(x))); }

// log(1 + e^x) = max(x, 0) + log(1 + e^-|x|). Beyond +-18 that is x or e^x to f32 precision.
ANYBF16_LANE f32 softplus_f32(f32 x) {
  const Scaled decay = wide_exp(widen(negated_magnitude(x, 120.0f)));
  const Wide logarithm = wide_log(wide_add(widen(1.0f), unscale(decay)));
  const f32 central = collapse(wide_add(widen(at_least(x, 0.0f)), logarithm));
  const f32 outer = select(is_negative(x), collapse_scaled(decay), x);
  return unless_nan(x, select(abs_f32(x) < 18.0f, central, outer));
}
ANYBF16_LANE f32 softplus_bf16(f32 x) { return round_bf16(softplus_f32(x)); }
