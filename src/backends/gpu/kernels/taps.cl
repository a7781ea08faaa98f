// A `window` has six words for each spatial axis, fastest first: the input's extent, the result's,
// and the window's size, stride, dilation and leading pad.

// The input pixel under one tap of the window at `pixel`, or -1 in the padding.
ANYBF16_LANE long source_pixel(WORDS(window), long rank, long pixel, long tap) {
  long source = 0;
  long stride = 1;
  for (int axis = 0; axis < rank; ++axis, window += 6) {
    const long next_pixel = quotient(pixel, window[1]);
    const long next_tap = quotient(tap, window[2]);
    const long at = (pixel - next_pixel * window[1]) * window[3] +
                    (tap - next_tap * window[2]) * window[4] - window[5];
    if (at < 0 || at >= window[0]) return -1;
    source += at * stride;
    stride *= window[0];
    pixel = next_pixel;
    tap = next_tap;
  }
  return source + pixel * stride;
}
