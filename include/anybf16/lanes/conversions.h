// Conversions between f32 and the formats that lane code has no type for: f16, f64 and the 64-bit
// integers. They travel as bits, the wide ones in two halves.

ANYBF16_LANE_CONSTEXPR f32 f16_to_f32(u32 bits) {
  const u32 magnitude = bits & 0x7fffu;
  const u32 subnormal = as_u32(to_f32(as_i32(magnitude)) * 0x1p-24f);
  const u32 rebias = select(magnitude < 0x7c00u, (127u - 15u) << 23, (255u - 31u) << 23);
  const u32 widened = select(magnitude < 0x0400u, subnormal, (magnitude << 13) + rebias);
  return as_f32(((bits & 0x8000u) << 16) | widened);
}

ANYBF16_LANE_CONSTEXPR u32 f32_to_f16_as(f32 x, int mode, u32 random) {
  // Everything from 2^16 up rounds like the f32 just below it: to the largest f16 or to infinity.
  const u32 magnitude = min(magnitude_bits(x), 0x477fffffu);
  const i32 below_normal = (127 - 14) - biased_exponent(x);
  const u32 aligned =
      select(below_normal > 0, significand_bits(x), magnitude - ((127u - 15u) << 23));
  const u32 rounded =
      shift_right_rounded(aligned, 13 + max(below_normal, 0), is_negative(x), mode, random);
  return select(is_nan(x), 0x7e00u,
                (sign_bits(x) >> 16) | select(is_infinite(x), 0x7c00u, rounded));
}

ANYBF16_LANE_CONSTEXPR u32 f32_to_f16(f32 x) { return f32_to_f16_as(x, mode_nearest_even, 0u); }

// The odd_from functions round to odd: an inexact result never lands on a value or a tie of a
// format two or more bits narrower, so a second rounding to bf16 or f16 is right in every mode.

ANYBF16_LANE_CONSTEXPR f32 odd_from_f64(u32 high, u32 low) {
  const u32 magnitude = high & 0x7fffffffu;
  const i32 exponent = as_i32(magnitude >> 20) - (1023 - 127);
  // 31 bits of significand, the last of which stands for all the rest.
  const u32 significand = select(magnitude < 0x00100000u, 0u, 0x40000000u) |
                          ((high & 0x000fffffu) << 10) | (low >> 22) | min(low & 0x003fffffu, 1u);
  const u32 rounded =
      shift_right_rounded(significand, 7 + max(1 - exponent, 0), as_i32(high) < 0, mode_odd, 0u);
  // The hidden bit of a normal result adds the last 1 to the exponent field.
  const u32 in_range = (as_u32(max(exponent - 1, 0)) << 23) + rounded;
  const u32 too_large = select(magnitude < 0x7ff00000u, 0x7f7fffffu, 0x7f800000u);
  const u32 bits = (high & 0x80000000u) | select(exponent < 255, in_range, too_large);
  return select((magnitude | min(low, 1u)) > 0x7ff00000u, quiet_nan(), as_f32(bits));
}

// From 2^24 on this rounds to odd at 2^8, which leaves 16 bits or more: plenty for bf16, in far
// fewer steps than odd_from_i64.
ANYBF16_LANE f32 coarse_odd_from_i32(i32 x) {
  const mask large = as_u32(x) + 0x01000000u >= 0x02000000u;
  if (!any_lane(large)) return to_f32(x);
  return to_f32(select(large, (x | ((x & 0xff) + 0xff)) & ~0xff, x));
}

// The number of zeros above the highest set bit of x, which must not be 0.
ANYBF16_LANE_CONSTEXPR u32 leading_zeros(u32 x) {
  // At most 24 bits go through the conversion, so it cannot round up to the next power of two.
  const mask large = x > 0x00ffffffu;
  const i32 exponent = biased_exponent(to_f32(as_i32(select(large, x >> 8, x))));
  return as_u32(select(large, 127 + 23, 127 + 31) - exponent);
}

ANYBF16_LANE_CONSTEXPR f32 odd_from_u64(u32 high, u32 low) {
  const mask narrow = high == 0u;
  const u32 first = select(narrow, low, high);
  const u32 second = select(narrow, 0u, low);
  const u32 zeros = leading_zeros(first | 1u);
  // Two shifts, because one by 32 is undefined.
  const u32 top = (first << zeros) | ((second >> 1) >> (31u - zeros));
  const u32 sticky = min((top & 0xffu) | (second << zeros), 1u);
  const u32 exponent = select(narrow, 126u + 31u, 126u + 63u) - zeros;
  return as_f32(select(first == 0u, 0u, (exponent << 23) + ((top >> 8) | sticky)));
}

ANYBF16_LANE_CONSTEXPR f32 odd_from_i64(u32 high, u32 low) {
  const mask negative = as_i32(high) < 0;
  const u32 negated_high = 0u - high - min(low, 1u);
  const f32 magnitude =
      odd_from_u64(select(negative, negated_high, high), select(negative, 0u - low, low));
  return copysign_f32(magnitude, as_f32(high));
}
