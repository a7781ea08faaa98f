// Exponentials, at two levels of accuracy: a short f32 evaluation for the functions that models
// spend their time in, and a wide one for everything else.

// The value (1 + excess) * 2^exponent.
typedef struct {
  f32 excess;
  i32 exponent;
} Exponential;

// e^x to 25 bits, for |x| <= 128.
ANYBF16_LANE Exponential short_exp(Wide x) {
  const f32 n = rint(x.hi * wide_log2_e().hi);
  // x - n ln 2 in two parts. The first is exact, because its leading bits cancel.
  const f32 head = fma(-n, wide_ln_2().hi, x.hi);
  const f32 tail = fma(-n, wide_ln_2().lo, x.lo);
  const f32 r = head + tail;
  const Exponential result = {head + fma(r * r, exp_polynomial(r), tail), to_i32(n)};
  return result;
}

ANYBF16_LANE f32 exp_f32(f32 x) {
  const Exponential power = short_exp(widen(between(x, -104.0f, 89.0f)));
  // Masked-out arguments are common, and some processors take a microcode trap to underflow.
  const f32 fraction = select(x > -104.0f, 1.0f + power.excess, 0.0f);
  return unless_nan(x, scale_f32(fraction, power.exponent));
}

// exp_f32 for x <= 0, as in softmax, in fewer steps. A NaN gives some NaN.
ANYBF16_LANE f32 exp_of_nonpositive(f32 x) {
#if ANYBF16_FLUSHES_DENORMALS
  return exp_f32(x);
#else
  const mask vanishes = x <= -104.0f;
  const Exponential power = short_exp(widen(select(vanishes, 0.0f, x)));
  // The first product is exact, and 2^64 times too large, so that only the second can round.
  const f32 large = (1.0f + power.excess) * power_of_two(power.exponent + 64);
  return select(vanishes, 0.0f, large * 0x1p-64f);
#endif
}

// 2^x to 45 bits. Past +-200, where every result has long overflowed or vanished, x is cut off.
ANYBF16_LANE_LARGE Scaled wide_exp2(Wide x) {
  const f32 hi = between(x.hi, -200.0f, 200.0f);
  const f32 n = rint(hi);
  const Wide r = exact_sum(hi - n, select(hi == x.hi, x.lo, 0.0f));
  return scaled_by(horner_step(wide_exp2_polynomial(r), r, widen(1.0f)), to_i32(n));
}

ANYBF16_LANE Scaled wide_exp(Wide x) { return wide_exp2(wide_multiply(x, wide_log2_e())); }

ANYBF16_LANE f32 exp2_f32(f32 x) { return unless_nan(x, collapse_scaled(wide_exp2(widen(x)))); }

ANYBF16_LANE f32 exp10_f32(f32 x) {
  return unless_nan(x, collapse_scaled(wide_exp2(wide_times(wide_log2_10(), x))));
}

ANYBF16_LANE f32 expm1_f32(f32 x) {
  const Scaled power = wide_exp(widen(between(x, -32.0f, 89.0f)));
  const f32 one = power_of_two(max(-power.exponent, -60));
  const Scaled difference = scaled_by(wide_add(power.fraction, widen(-one)), power.exponent);
  return unless_nan(x, select(abs_f32(x) < 0x1p-24f, x, collapse_scaled(difference)));
}

ANYBF16_LANE f32 exp_bf16(f32 x) { return round_bf16(exp_f32(x)); }
ANYBF16_LANE f32 exp2_bf16(f32 x) { return round_bf16(exp2_f32(x)); }
ANYBF16_LANE f32 exp10_bf16(f32 x) { return round_bf16(exp10_f32(x)); }
ANYBF16_LANE f32 expm1_bf16(f32 x) { return round_bf16(expm1_f32(x)); }
