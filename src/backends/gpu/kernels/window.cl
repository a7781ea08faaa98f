// Windows that slide over [batch, spatial..., channels] tensors of dtype IN.
#include "backends/gpu/kernels/taps.cl"

#define PARAMETERS                                                                         \
  long first_group, TENSOR(OUT, out), TENSOR(IN, in), WORDS(window), long rank, long taps, \
      long channels, long count

// An item takes the `own` channels of one `pixel`, from `channel` on. `count` is of the pixels.
#define FIND_CHANNELS                                       \
  const long width = (channels + RUN - 1) / RUN;            \
  const long pixel = quotient(global_id(), width);          \
  if (pixel >= count) return;                               \
  const long channel = (global_id() - pixel * width) * RUN; \
  const int own = (int)min(channels - channel, (long)RUN);  \
  in += in_start + channel;                                 \
  out += out_start + pixel * channels + channel

#if defined(COMBINE)

// `out` has the results of the taps before `first_tap`.
KERNEL(GROUP) pool(PARAMETERS, long identity, long first_tap, long end_tap) {
  FIND_CHANNELS;
  ACC results[RUN];
  FOR_RUN(e, own) results[e] = first_tap == 0 ? ON_ACC(from_bits)(identity) : LOAD(OUT)(out[e]);
  for (long tap = first_tap; tap < end_tap; ++tap) {
    const long source = source_pixel(window, rank, pixel, tap);
    if (source < 0) continue;
    FOR_RUN(e, own) results[e] = COMBINE(results[e], LOAD(IN)(in[source * channels + e]));
  }
  FOR_RUN(e, own) out[e] = STORE(OUT)(results[e]);
}

#elif defined(FILTER)

// The filter is [tap, channel].
KERNEL(GROUP) depthwise(PARAMETERS, TENSOR(FILTER, filter), long tap_stride, TENSOR(WIDE, bias)) {
  FIND_CHANNELS;
  filter += filter_start + channel;
  ACC sums[RUN];
  FOR_RUN(e, own) sums[e] = 0;
  for (long tap = 0; tap < taps; ++tap, filter += tap_stride) {
    const long source = source_pixel(window, rank, pixel, tap);
    FOR_RUN(e, own) {
      const ACC x = source < 0 ? 0 : LOAD(IN)(in[source * channels + e]);
      sums[e] = ON_ACC(multiply_add)(x, LOAD(FILTER)(filter[e]), sums[e]);
    }
  }
  if (bias_start != ABSENT) {
    FOR_RUN(e, own) sums[e] = sums[e] + LOAD(WIDE)(bias[bias_start + channel + e]);
  }
  FOR_RUN(e, own) out[e] = STORE(OUT)(sums[e]);
}

#else

// The windows from `first_pixel` on, as [pixel, group, tap, channel of the group]. `width` items
// share the channels of each tap.
KERNEL(GROUP) unfold(PARAMETERS, long first_pixel, long groups, long width) {
  const long line = quotient(global_id(), width);
  if (line >= count) return;
  const long row = quotient(line, taps);
  const long pixel = quotient(row, groups);
  const long source = source_pixel(window, rank, first_pixel + pixel, line - row * taps);
  const long own = quotient(channels, groups);
  in += in_start + source * channels + (row - pixel * groups) * own;
  out += out_start + line * own;
#if LANES > 1
  VECTORIZE for (long c = 0; c < own; ++c)
#else
  for (long c = global_id() - line * width; c < own; c += width)
#endif
      out[c] = source < 0 ? 0 : in[c];
}

#endif
