// Logarithms.

// |x| split with a fraction in [sqrt(1/2), sqrt(2)), so that near 1 the exponent is 0 and cannot
// cancel against the fraction's logarithm.
ANYBF16_LANE Split split_around_one(f32 x) {
  const Split parts = split_f32(abs_f32(x));
  const mask low = parts.fraction < wide_sqrt_half().hi;
  const Split centred = {select(low, parts.fraction + parts.fraction, parts.fraction),
                         select(low, parts.exponent - 1, parts.exponent)};
  return centred;
}

// log2|x| to 45 bits, for a finite, nonzero x whose lo is 0 if it is negative.
ANYBF16_LANE_LARGE Wide wide_log2(Wide x) {
  const Split parts = split_around_one(x.hi);
  const f32 lo = scale_f32(x.lo, -parts.exponent);
  const Wide r = wide_divide(exact_sum(parts.fraction - 1.0f, lo),
                             wide_add(wide_pair(parts.fraction, lo), widen(1.0f)));
  const Wide of_fraction = wide_multiply(r, wide_log2_polynomial(wide_multiply(r, r)));
  return wide_add(widen(to_f32(parts.exponent)), of_fraction);
}

ANYBF16_LANE Wide wide_log(Wide x) { return wide_multiply(wide_log2(x), wide_ln_2()); }

// A logarithm of x, given its value for a finite x > 0.
ANYBF16_LANE f32 with_log_special_cases(f32 x, Wide value) {
  const f32 regular = select(is_infinite(x), x, collapse(value));
  return select(is_zero(x), -infinity(), select(is_negative(x) || is_nan(x), quiet_nan(), regular));
}

ANYBF16_LANE f32 log_f32(f32 x) { return with_log_special_cases(x, wide_log(widen(x))); }
ANYBF16_LANE f32 log2_f32(f32 x) { return with_log_special_cases(x, wide_log2(widen(x))); }

ANYBF16_LANE f32 log10_f32(f32 x) {
  return with_log_special_cases(x, wide_multiply(wide_log2(widen(x)), wide_log10_2()));
}

ANYBF16_LANE f32 log1p_f32(f32 x) {
  const Wide sum = exact_sum(1.0f, x);
  return select(abs_f32(x) < 0x1p-24f, x, with_log_special_cases(sum.hi, wide_log(sum)));
}

ANYBF16_LANE f32 log_bf16(f32 x) { return round_bf16(log_f32(x)); }
ANYBF16_LANE f32 log2_bf16(f32 x) { return round_bf16(log2_f32(x)); }
ANYBF16_LANE f32 log10_bf16(f32 x) { return round_bf16(log10_f32(x)); }
ANYBF16_LANE f32 log1p_bf16(f32 x) { return round_bf16(log1p_f32(x)); }
