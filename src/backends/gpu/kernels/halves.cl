// From lines of bf16 to f16, exactly. A group scales one line by the power of two that takes its
// largest element to the top of f16's range. f16 has three more bits of precision, so it then holds
// every element down to 2^-32 of the largest.

#define F16_TOP_EXPONENT 30  // The exponent field of f16's largest numbers.
#define WIDEST_SPAN 32
// Within 2^50 of 1, no sum of products can overflow f32, and the scales come off exactly.
#define LEAST_TOP_EXPONENT (127 - 50)
#define GREATEST_TOP_EXPONENT (127 + 50)
#define NO_MAGNITUDE 0x8000u

ANYBF16_LANE uint scaled_half(uint bits, int top) {
  const uint magnitude = bits & 0x7fff;
  const int exponent = (int)(magnitude >> 7) - top + F16_TOP_EXPONENT;
  const uint fraction = (magnitude & 0x7f) << 3;
  const uint result =
      exponent > 0 ? exponent << 10 | fraction : (0x400 | fraction) >> (1 - exponent);
  return (bits & 0x8000) | (magnitude != 0 ? result : 0);
}

// `scales` gets what the halves must be multiplied by. A line that does not fit, or is not finite,
// gets zeros and the scale NaN.
KERNEL(GROUP)
to_halves(long first_group, TENSOR(float16, halves), TENSOR(float32, scales), TENSOR(bfloat16, in),
          long eights, long stride) {
  LOCAL uint greatest[GROUP];
  LOCAL uint least[GROUP];
  GLOBAL const Eight* from = (GLOBAL const Eight*)(in + in_start + group_id() * stride);
  GLOBAL Eight* to = (GLOBAL Eight*)(halves + halves_start) + group_id() * eights;
  const int lane = local_id();
  uint high = 0;
  uint low = NO_MAGNITUDE;
#pragma unroll 4
  for (int i = lane; i < eights; i += GROUP) {
    const Eight x = from[i];
    EACH(e, 8) {
      const uint magnitude = x.pairs[e / 2] >> e % 2 * 16 & 0x7fff;
      high = max(high, magnitude);
      low = min(low, magnitude - 1);  // A zero wraps round, and so does not count.
    }
  }
  for (int span = GROUP / 2; span > 0; span /= 2) {
    if (lane < 2 * span) {
      greatest[lane] = high;
      least[lane] = low;
    }
    synchronize();
    if (lane < span) {
      high = max(high, greatest[lane + span]);
      low = min(low, least[lane + span]);
    }
  }
  if (lane == 0) {
    greatest[0] = high;
    least[0] = low;
  }
  synchronize();

  const int top = greatest[0] != 0 ? (int)(greatest[0] >> 7) : LEAST_TOP_EXPONENT;
  const bool fits = top >= LEAST_TOP_EXPONENT && top <= GREATEST_TOP_EXPONENT &&
                    (int)((least[0] + 1) >> 7) >= top - WIDEST_SPAN;
  if (lane == 0)
    scales[scales_start + group_id()] = fits ? as_f32((u32)(top - 15) << 23) : quiet_nan();
#pragma unroll 4
  for (int i = lane; i < eights; i += GROUP) {
    Eight x = from[i];
    EACH(e, 4) {
      const uint pair = x.pairs[e];
      x.pairs[e] = fits ? scaled_half(pair & 0xffff, top) | scaled_half(pair >> 16, top) << 16 : 0;
    }
    to[i] = x;
  }
}
