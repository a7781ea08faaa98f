// Rounding to bf16, and the one routine that knows the rounding modes.

// The values of anybf16::Rounding. A mode is the same in every lane.
enum {
  mode_nearest_even,
  mode_toward_zero,
  mode_up,
  mode_down,
  mode_odd,
  mode_stochastic,
};

// Whether a magnitude of kept + dropped / 2^32 rounds to kept + 1 rather than to kept.
ANYBF16_LANE_CONSTEXPR mask rounds_away(u32 kept, u32 dropped, mask negative, int mode,
                                        u32 random) {
  const mask inexact = dropped != 0u;
  switch (mode) {
    case mode_nearest_even: return (dropped | (kept & 1u)) > 0x80000000u;
    case mode_up: return inexact && !negative;
    case mode_down: return inexact && negative;
    case mode_odd: return inexact && (kept & 1u) == 0u;
    case mode_stochastic: return random < dropped;
    default: return no_lanes();
  }
}

// magnitude / 2^count rounded to an integer, for magnitude < 2^31 and any count from 1 up.
ANYBF16_LANE_CONSTEXPR u32 shift_right_rounded(u32 magnitude, i32 count, mask negative, int mode,
                                               u32 random) {
  const u32 kept = magnitude >> as_u32(min(count, 31));
  const u32 near = magnitude << as_u32(max(32 - count, 0));
  // Past 32 places the lowest bit stands for everything that fell off the end.
  const u32 far = (magnitude >> as_u32(min(max(count - 32, 0), 31))) | min(magnitude, 1u);
  const u32 dropped = select(count <= 32, near, far);
  return select(rounds_away(kept, dropped, negative, mode, random), kept + 1u, kept);
}

// A carry out of the significand raises the exponent, so subnormals and overflow need no cases.
ANYBF16_LANE_CONSTEXPR f32 round_bf16_as(f32 x, int mode, u32 random) {
  const u32 rounded = shift_right_rounded(magnitude_bits(x), 16, is_negative(x), mode, random);
  return unless_nan(x, as_f32(sign_bits(x) | (rounded << 16)));
}

// round_bf16_as to nearest even, in the fewest instructions: the addition carries into the kept
// half when the dropped half is above a tie, or is a tie and the kept half is odd.
ANYBF16_LANE_CONSTEXPR f32 round_bf16(f32 x) {
  const u32 bits = as_u32(x);
  return unless_nan(x, as_f32((bits + 0x7fffu + ((bits >> 16) & 1u)) & 0xffff0000u));
}

// Whether x is within `ulps` f32 steps of a point halfway between two bf16 values. If not, anything
// that close to x rounds to the same bf16, which is the test that lets a fast path stand.
ANYBF16_LANE mask is_near_tie(f32 x, i32 ulps) {
  return as_i32((as_u32(x) + as_u32(ulps) + 0x8000u) & 0xffffu) <= ulps + ulps;
}
