// The four operations and fma.
//
// Rounding a sum, product or quotient of bf16 values first to f32 does no harm, because f32 has
// more than twice their precision and two bits to spare (Figueroa, "When is double rounding
// innocuous?").

// The ieee_ functions are IEEE 754's f32 operations on any device, with whatever NaN it makes.
#if ANYBF16_FLUSHES_DENORMALS

// Unless both operands are tiny, a subnormal one is too small to change the sum.
ANYBF16_LANE f32 ieee_add(f32 a, f32 b) {
  const Split x = split_f32(a);
  const Split y = split_f32(b);
  const f32 raised =
      scale_f32(x.fraction, x.exponent + 64) + scale_f32(y.fraction, y.exponent + 64);
  const mask tiny = abs_f32(a) < 0x1p-64f && abs_f32(b) < 0x1p-64f;
  return select(tiny, scale_f32(raised, -64), a + b);
}

ANYBF16_LANE f32 ieee_multiply(f32 a, f32 b) {
  const Split x = split_f32(a);
  const Split y = split_f32(b);
  const f32 hi = x.fraction * y.fraction;
  const f32 lo = fma(x.fraction, y.fraction, -hi);
  return scaled_to_f32(scaled_by(wide_pair(hi, lo), x.exponent + y.exponent));
}

#else

ANYBF16_LANE f32 ieee_add(f32 a, f32 b) { return a + b; }
ANYBF16_LANE f32 ieee_multiply(f32 a, f32 b) { return a * b; }

#endif

#if ANYBF16_FLUSHES_DENORMALS || ANYBF16_DIVIDES_INEXACTLY

ANYBF16_LANE f32 ieee_divide(f32 a, f32 b) {
  const Split x = split_f32(a);
  const Split y = split_f32(b);
  const f32 hi = rounded_quotient(x.fraction, y.fraction);
  const f32 side = times_sign(fma(-hi, y.fraction, x.fraction), b);
  return scaled_to_f32(scaled_by(wide_pair(hi, side), x.exponent - y.exponent));
}

#else

ANYBF16_LANE f32 ieee_divide(f32 a, f32 b) { return a / b; }

#endif

ANYBF16_LANE f32 add_f32(f32 a, f32 b) { return canonical(ieee_add(a, b)); }
ANYBF16_LANE f32 subtract_f32(f32 a, f32 b) { return canonical(ieee_add(a, -b)); }
ANYBF16_LANE f32 multiply_f32(f32 a, f32 b) { return canonical(ieee_multiply(a, b)); }
ANYBF16_LANE f32 divide_f32(f32 a, f32 b) { return canonical(ieee_divide(a, b)); }
ANYBF16_LANE f32 reciprocal_f32(f32 x) { return divide_f32(1.0f, x); }

ANYBF16_LANE f32 add_bf16(f32 a, f32 b) { return round_bf16(ieee_add(a, b)); }
ANYBF16_LANE f32 subtract_bf16(f32 a, f32 b) { return round_bf16(ieee_add(a, -b)); }
ANYBF16_LANE f32 multiply_bf16(f32 a, f32 b) { return round_bf16(ieee_multiply(a, b)); }
ANYBF16_LANE f32 divide_bf16(f32 a, f32 b) { return round_bf16(ieee_divide(a, b)); }
ANYBF16_LANE f32 reciprocal_bf16(f32 x) { return divide_bf16(1.0f, x); }

ANYBF16_LANE f32 fma_f32(f32 a, f32 b, f32 c) { return canonical(fma(a, b, c)); }

// The product of two bf16 fractions is exact in f32, and its sum with a third is exact in a pair.
ANYBF16_LANE_LARGE f32 fma_bf16_exactly(f32 a, f32 b, f32 c) {
  const Split x = split_f32(a);
  const Split y = split_f32(b);
  const Split z = split_f32(c);
  // A zero term must not set the scale.
  const i32 product_exponent = select(is_zero(a) || is_zero(b), -512, x.exponent + y.exponent);
  const i32 addend_exponent = select(is_zero(c), -512, z.exponent);
  const i32 exponent = max(product_exponent, addend_exponent);
  // A term that is 2^40 times smaller than the other only breaks ties, however small it is.
  const f32 factor = y.fraction * power_of_two(max(product_exponent - exponent, -40));
  const f32 addend = z.fraction * power_of_two(max(addend_exponent - exponent, -40));
  const f32 hi = fma(x.fraction, factor, addend);
  const f32 lo = exact_sum(rounded_product(x.fraction, factor), addend).lo;
  return scaled_to_bf16(scaled_by(wide_pair(hi, lo), exponent));
}

// A first rounding to f32 matters only if it is inexact and lands on a tie.
ANYBF16_LANE f32 fma_bf16(f32 a, f32 b, f32 c) {
  const f32 rounded = fma(a, b, c);
  // Short of underflow the product is exact, and so is taking the larger term from the sum.
  const f32 product = rounded_product(a, b);
  const mask exact =
      rounded - c == product && rounded - product == c && abs_f32(product) > 0x1p-100f;
  if (ANYBF16_FLUSHES_DENORMALS || any_lane(is_near_tie(rounded, 0) && !exact)) {
    return fma_bf16_exactly(a, b, c);
  }
  return round_bf16(rounded);
}
