// Comparisons, and the functions that pick a value by them.

// An integer that orders numbers as they lie on the line, with -0 just below +0.
ANYBF16_LANE_CONSTEXPR i32 order_key(f32 x) {
  return as_i32(as_u32(x) ^ (as_u32(as_i32(x) >> 31) >> 1));
}

// IEEE 754's == and <.
#if ANYBF16_FLUSHES_DENORMALS
ANYBF16_LANE_CONSTEXPR mask is_equal(f32 a, f32 b) {
  return (as_u32(a) == as_u32(b) && !is_nan(a)) || (is_zero(a) && is_zero(b));
}
ANYBF16_LANE_CONSTEXPR mask is_less(f32 a, f32 b) {
  return order_key(a) < order_key(b) && !(is_nan(a) || is_nan(b) || is_equal(a, b));
}
#else
ANYBF16_LANE_CONSTEXPR mask is_equal(f32 a, f32 b) { return a == b; }
ANYBF16_LANE_CONSTEXPR mask is_less(f32 a, f32 b) { return a < b; }
#endif

ANYBF16_LANE_CONSTEXPR mask is_less_equal(f32 a, f32 b) { return is_less(a, b) || is_equal(a, b); }

// Zero, or a number whose square, and whose ratio to another such number, is normal.
ANYBF16_LANE mask is_moderate(f32 x) {
  return (abs_f32(x) > 0x1p-50f && abs_f32(x) < 0x1p50f) || is_zero(x);
}

// These limit an argument to where a formula is safe. Each bound is one integer instruction, which
// unlike a floating-point minimum treats NaN the same everywhere: as beyond infinity.
ANYBF16_LANE f32 magnitude_at_most(f32 x, f32 limit) {
  return as_f32(min(magnitude_bits(x), as_u32(limit)));
}
ANYBF16_LANE f32 magnitude_at_least(f32 x, f32 limit) {
  return as_f32(max(magnitude_bits(x), as_u32(limit)));
}
// For lowest < 0 < highest.
ANYBF16_LANE f32 between(f32 x, f32 lowest, f32 highest) {
  return as_f32(min(as_u32(min(as_i32(x), as_i32(highest))), as_u32(lowest)));
}

ANYBF16_LANE f32 minimum_f32(f32 a, f32 b) {
  return select(is_nan(a) || is_nan(b), quiet_nan(), select(order_key(a) < order_key(b), a, b));
}
ANYBF16_LANE f32 maximum_f32(f32 a, f32 b) {
  return select(is_nan(a) || is_nan(b), quiet_nan(), select(order_key(a) < order_key(b), b, a));
}
ANYBF16_LANE f32 fmin_f32(f32 a, f32 b) {
  return minimum_f32(select(is_nan(a), b, a), select(is_nan(b), a, b));
}
ANYBF16_LANE f32 fmax_f32(f32 a, f32 b) {
  return maximum_f32(select(is_nan(a), b, a), select(is_nan(b), a, b));
}

ANYBF16_LANE f32 minimum_bf16(f32 a, f32 b) { return minimum_f32(a, b); }
ANYBF16_LANE f32 maximum_bf16(f32 a, f32 b) { return maximum_f32(a, b); }
ANYBF16_LANE f32 fmin_bf16(f32 a, f32 b) { return fmin_f32(a, b); }
ANYBF16_LANE f32 fmax_bf16(f32 a, f32 b) { return fmax_f32(a, b); }

// The neighbour of x in the direction of `target`, in the format whose last place is `unit`.
ANYBF16_LANE f32 step_toward(f32 x, f32 target, u32 unit) {
  const mask outward =
      sign_bits(x) == sign_bits(target) && magnitude_bits(x) < magnitude_bits(target);
  const u32 stepped = select(outward, as_u32(x) + unit, as_u32(x) - unit);
  const f32 next = as_f32(select(is_zero(x), sign_bits(target) | unit, stepped));
  return select(is_nan(x) || is_nan(target), quiet_nan(),
                select(is_equal(x, target), target, next));
}

ANYBF16_LANE f32 nextafter_f32(f32 x, f32 target) { return step_toward(x, target, 1u); }
ANYBF16_LANE f32 nextafter_bf16(f32 x, f32 target) { return step_toward(x, target, 0x10000u); }
