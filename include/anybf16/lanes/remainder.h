// fmod and IEEE 754's remainder. Their results are exact.

// |a| = quotient * |b| + rest, with rest and divisor = |b| both in units of 2^exponent.
typedef struct {
  f32 rest, divisor;
  i32 exponent;
  u32 quotient;  // Modulo 2^32.
} LongDivision;

// Schoolbook division with 21-bit digits. One digit is enough unless |a / b| exceeds 2^21. If |a|
// is under a quarter of |b|, `rest` is only known to be below half the divisor.
ANYBF16_LANE LongDivision divide_magnitudes(f32 a, f32 b) {
  const mask regular = is_finite(a) && is_finite_nonzero(b);
  const Split x = split_f32(select(regular, abs_f32(a), 1.0f));
  const Split y = split_f32(select(regular, abs_f32(b), 1.0f));
  LongDivision result = {x.fraction, y.fraction, y.exponent, 0u};
  i32 places_left = select(is_zero(a), 0, max(x.exponent - y.exponent, -2));
  do {
    const i32 places = min(places_left, 21);
    const f32 shifted = result.rest * power_of_two(places);
    // Rounding the quotient can make the digit one too large, and never too small.
    const f32 digit = trunc(rounded_quotient(shifted, y.fraction));
    const f32 rest = fma(-digit, y.fraction, shifted);
    const mask overshot = rest < 0.0f;
    result.rest = select(overshot, rest + y.fraction, rest);
    result.quotient = (result.quotient << as_u32(max(places, 0))) +
                      as_u32(to_i32(digit) - select(overshot, 1, 0));
    places_left = places_left - places;
  } while (any_lane(places_left > 0));
  return result;
}

ANYBF16_LANE f32 with_remainder_special_cases(f32 a, f32 b, mask unchanged, f32 of_magnitudes) {
  const f32 value = select(unchanged || is_infinite(b), a, times_sign(of_magnitudes, a));
  return select(!is_finite(a) || is_zero(b) || is_nan(b), quiet_nan(), value);
}

ANYBF16_LANE_LARGE f32 fmod_f32(f32 a, f32 b) {
  const LongDivision division = divide_magnitudes(a, b);
  return with_remainder_special_cases(a, b, magnitude_bits(a) < magnitude_bits(b),
                                      scale_f32(division.rest, division.exponent));
}

ANYBF16_LANE_LARGE f32 remainder_f32(f32 a, f32 b) {
  const LongDivision division = divide_magnitudes(a, b);
  const f32 twice = division.rest + division.rest;
  const mask round_up =
      twice > division.divisor || (twice == division.divisor && (division.quotient & 1u) == 1u);
  const f32 rest = select(round_up, division.rest - division.divisor, division.rest);
  return with_remainder_special_cases(a, b, magnitude_bits(a) < magnitude_bits(b) && !round_up,
                                      scale_f32(rest, division.exponent));
}

// A quotient of bf16 values is a multiple of 1/2, or at least 2^-10 away from any but 0. While it
// is below 2^12, rounding it to f32 moves it by less, so one division finds the right integer.
ANYBF16_LANE mask needs_long_division(f32 a, f32 b) {
  return !is_moderate(a) || !is_moderate(b) || abs_f32(a) >= abs_f32(b) * 0x1p12f;
}

// Working on magnitudes gives a zero result the sign of a.
ANYBF16_LANE f32 minus_multiple(f32 a, f32 b, f32 count) {
  return times_sign(fma(-abs_f32(count), abs_f32(b), abs_f32(a)), a);
}

ANYBF16_LANE f32 fmod_bf16(f32 a, f32 b) {
  if (any_lane(needs_long_division(a, b))) return fmod_f32(a, b);
  return minus_multiple(a, b, trunc(rounded_quotient(a, b)));
}

ANYBF16_LANE f32 remainder_bf16(f32 a, f32 b) {
  if (any_lane(needs_long_division(a, b))) return remainder_f32(a, b);
  return minus_multiple(a, b, rint(rounded_quotient(a, b)));
}
