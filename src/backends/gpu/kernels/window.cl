// Windows that slide over [batch, spatial..., channels] tensors of dtype IN. `window` has six words
// for each spatial axis, fastest first: the input's extent, the result's, and the window's size,
// stride, dilation and leading pad.

#define PARAMETERS \
  TENSOR(OUT, out), TENSOR(IN, in), WORDS(window), long rank, long taps, long channels, long count

// The input pixel under one tap of the window at `pixel`, or -1 in the padding.
ANYBF16_LANE long source_pixel(WORDS(window), long rank, long pixel, long tap) {
  long source = 0;
  long stride = 1;
  for (int axis = 0; axis < rank; ++axis, window += 6) {
    const long at = pixel % window[1] * window[3] + tap % window[2] * window[4] - window[5];
    if (at < 0 || at >= window[0]) return -1;
    source += at * stride;
    stride *= window[0];
    pixel /= window[1];
    tap /= window[2];
  }
  return source + pixel * stride;
}

#if defined(COMBINE)

KERNEL(GROUP) pool(PARAMETERS, long identity) {
  if (global_id() >= count) return;
  ACC result = ON_ACC(from_bits)(identity);
  for (long tap = 0; tap < taps; ++tap) {
    const long source = source_pixel(window, rank, global_id() / channels, tap);
    if (source < 0) continue;
    result = COMBINE(result, LOAD(IN)(in[in_start + source * channels + global_id() % channels]));
  }
  out[out_start + global_id()] = STORE(OUT)(result);
}

#elif defined(FILTER)

KERNEL(GROUP)
depthwise(PARAMETERS, TENSOR(FILTER, filter), long channel_stride, long tap_stride,
          TENSOR(WIDE, bias)) {
  if (global_id() >= count) return;
  const long channel = global_id() % channels;
  filter += filter_start + channel * channel_stride;
  ACC sum = 0;
  for (long tap = 0; tap < taps; ++tap) {
    const long source = source_pixel(window, rank, global_id() / channels, tap);
    const ACC x = source < 0 ? 0 : LOAD(IN)(in[in_start + source * channels + channel]);
    sum = ON_ACC(multiply_add)(x, LOAD(FILTER)(filter[tap * tap_stride]), sum);
  }
  if (bias_start != ABSENT) sum = sum + LOAD(WIDE)(bias[bias_start + channel]);
  out[out_start + global_id()] = STORE(OUT)(sum);
}

#else

// The windows from `first_pixel` on, as [pixel, group, tap, channel of the group]. `width` items
// share the channels of each tap.
KERNEL(GROUP) unfold(PARAMETERS, long first_pixel, long groups, long width) {
  const long line = global_id() / width;
  if (line >= count) return;
  const long source = source_pixel(window, rank, first_pixel + line / taps / groups, line % taps);
  const long own = channels / groups;
  in += in_start + source * channels + line / taps % groups * own;
  for (long c = global_id() % width; c < own; c += width)
    out[out_start + line * own + c] = source < 0 ? 0 : in[c];
}

#endif
