// sin, cos and tan.

// An odd function f(x) = x + O(x^3), given f(|x|). Below 2^-13 the cubic term is under a quarter of
// an ulp, and returning x itself keeps subnormals and the sign of zero.
ANYBF16_LANE f32 odd_function(f32 x, f32 of_magnitude) {
  return unless_nan(x, select(abs_f32(x) < 0x1p-13f, x, canonical(times_sign(of_magnitude, x))));
}

// The angle quadrant * pi/2 + rest, with |rest| <= 0.8. Only the quadrant's last two bits count.
typedef struct {
  Wide rest;
  u32 quadrant;
} ReducedAngle;

// Cody and Waite's reduction with 72 bits of pi/2, for 0 <= x <= 2^16.
ANYBF16_LANE ReducedAngle reduce_small_angle(f32 x) {
  const f32 n = rint(x * wide_two_over_pi().hi);
  // Exact, because the leading bits cancel.
  const f32 head = fma(-n, wide_half_pi().hi, x);
  const Wide middle = exact_product(-n, wide_half_pi().lo);
  const Wide tail = wide_pair(middle.hi, fma(-n, half_pi_rest(), middle.lo));
  const ReducedAngle reduced = {wide_add(widen(head), tail), as_u32(to_i32(n))};
  return reduced;
}

// The 32 bits of 2/pi from `position` on, counted from the top of digit 0.
ANYBF16_LANE u32 two_over_pi_bits(i32 position) {
  const u32 shift = as_u32(position & 31);
  // Two shifts, because one by 32 is undefined.
  return (two_over_pi_digit(position >> 5) << shift) |
         ((two_over_pi_digit((position >> 5) + 1) >> 1) >> (31u - shift));
}

// Payne and Hanek's reduction, for x >= 2^16. Earlier bits of 2/pi only add whole turns, so 96 bits
// from the right place give x * 2/pi modulo 4, as a fixed-point number with 62 fraction bits. No
// f32 is within 2^-30 of a multiple of pi/2, which leaves 32 of them significant.
ANYBF16_LANE_LARGE ReducedAngle reduce_large_angle(f32 x) {
  const u32 significand = significand_bits(x);
  const i32 position = biased_exponent(x) - 120;
  const u32 second = two_over_pi_bits(position + 32);
  const u32 from_third = mul_hi(significand, two_over_pi_bits(position + 64));
  const u32 low = significand * second + from_third;
  const u32 high = significand * two_over_pi_bits(position) + mul_hi(significand, second) +
                   select(low < from_third, 1u, 0u);
  const u32 quadrant = (high + 0x20000000u) >> 30;
  const i32 fraction = as_i32(high - (quadrant << 30));
  // In three pieces that each convert exactly.
  const f32 top = rounded_product(to_f32(fraction >> 8), 0x1p-22f);
  const f32 middle =
      rounded_product(to_f32(as_i32(((high & 0xffu) << 16) | (low >> 16))), 0x1p-46f);
  const f32 bottom = rounded_product(to_f32(as_i32(low & 0xffffu)), 0x1p-62f);
  const Wide quarter_turns = wide_add(exact_sum(top, middle), widen(bottom));
  const ReducedAngle reduced = {wide_multiply(quarter_turns, wide_half_pi()), quadrant};
  return reduced;
}

typedef struct {
  Wide sine, cosine;
} SineCosine;

// Of |x|, to 29 bits, and NaN unless x is finite.
ANYBF16_LANE_LARGE SineCosine wide_sine_cosine(f32 x) {
  ReducedAngle angle = reduce_small_angle(magnitude_at_most(x, 0x1p16f));
  const mask large = abs_f32(x) > 0x1p16f;
  if (any_lane(large)) {
    const ReducedAngle exact = reduce_large_angle(x);
    angle.rest = wide_select(large, exact.rest, angle.rest);
    angle.quadrant = select(large, exact.quadrant, angle.quadrant);
  }
  const Wide rest = wide_pair(select(is_finite(x), angle.rest.hi, quiet_nan()), angle.rest.lo);
  const Wide square = wide_multiply(rest, rest);
  const Wide sine = wide_multiply(rest, wide_sin_polynomial(square));
  const Wide cosine = wide_cos_polynomial(square);
  const mask swapped = (angle.quadrant & 1u) == 1u;
  const SineCosine result = {
      wide_negate_if((angle.quadrant & 2u) == 2u, wide_select(swapped, cosine, sine)),
      wide_negate_if(((angle.quadrant + 1u) & 2u) == 2u, wide_select(swapped, sine, cosine))};
  return result;
}

ANYBF16_LANE f32 sin_f32(f32 x) { return odd_function(x, collapse(wide_sine_cosine(x).sine)); }
ANYBF16_LANE f32 cos_f32(f32 x) { return canonical(collapse(wide_sine_cosine(x).cosine)); }

ANYBF16_LANE f32 tan_f32(f32 x) {
  const SineCosine both = wide_sine_cosine(x);
  return odd_function(x, collapse(wide_divide(both.sine, both.cosine)));
}

ANYBF16_LANE f32 sin_bf16(f32 x) { return round_bf16(sin_f32(x)); }
ANYBF16_LANE f32 cos_bf16(f32 x) { return round_bf16(cos_f32(x)); }
ANYBF16_LANE f32 tan_bf16(f32 x) { return round_bf16(tan_f32(x)); }
