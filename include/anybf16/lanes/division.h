// Correctly rounded division and square root on any device, for operands and results between
// 2^-100 and 2^100, zeros, infinities and NaN. divide_f32 and sqrt_f32 cover the whole range.

#if ANYBF16_DIVIDES_INEXACTLY

// One Newton step leaves one of the two neighbours of a / b. Their remainders are exact, and the
// smaller one belongs to the nearer neighbour.
ANYBF16_LANE f32 rounded_quotient(f32 a, f32 b) {
  const f32 estimate = a / b;
  const f32 close = fma(fma(-estimate, b, a), 1.0f / b, estimate);
  const f32 rest = fma(-close, b, a);
  const f32 other = as_f32(select(sign_bits(rest) == sign_bits(a), 1u, ~0u) + as_u32(close));
  const f32 nearest = select(abs_f32(fma(-other, b, a)) < abs_f32(rest), other, close);
  return select(is_finite_nonzero(estimate), nearest, estimate);
}

// One Newton step, then Tuckerman's test: s is the nearest root if s * below < x <= s * above.
ANYBF16_LANE f32 rounded_root(f32 x) {
  const f32 estimate = sqrt(x);
  const f32 close = fma(fma(-estimate, estimate, x), 0.5f / estimate, estimate);
  const f32 below = as_f32(as_u32(close) - 1u);
  const f32 above = as_f32(as_u32(close) + 1u);
  const f32 nearest = select(fma(-close, above, x) > 0.0f, above,
                             select(fma(-close, below, x) > 0.0f, close, below));
  return select(is_finite_nonzero(estimate), nearest, estimate);
}

#else

ANYBF16_LANE f32 rounded_quotient(f32 a, f32 b) { return a / b; }
ANYBF16_LANE f32 rounded_root(f32 x) { return sqrt(x); }

#endif
