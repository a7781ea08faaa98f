// The product with weights of BITS bits. An item takes ROWS rows of one column, so that
// neighbouring items read neighbouring words. The dtypes are OUT, SCALE and ZERO.

ANYBF16_LANE f32 zero_point(TENSOR(ZERO, zeros), long strip, long blocks, long block, long lane) {
  if (zeros_start == ABSENT) return 1 << (BITS - 1);
#if PACKED_ZEROS
  const long lines = (blocks * BITS + 7) / 8;
  return zeros[zeros_start + (strip * lines + block * BITS / 8) * STRIP + lane] >>
             (block * BITS % 8) &
         ((1 << BITS) - 1);
#else
  return LOAD(ZERO)(zeros[zeros_start + (strip * blocks + block) * STRIP + lane]);
#endif
}

KERNEL(STRIP)
quantized(TENSOR(OUT, out), TENSOR(float32, a), TENSOR(uint8, weights), TENSOR(SCALE, scales),
          TENSOR(ZERO, zeros), TENSOR(float32, bias), long m, long n, long blocks,
          long block_size) {
  const long row_tiles = (m + ROWS - 1) / ROWS;
  const long first_row = group_id() % row_tiles * ROWS;
  const long strip = group_id() / row_tiles;
  const long column = strip * STRIP + local_id();
  if (column >= n) return;
  const long k = blocks * block_size;
  GLOBAL const uint* words =
      (GLOBAL const uint*)(weights + weights_start) + strip * (k * BITS / 32) * STRIP + local_id();

#define EACH_ROW _Pragma("unroll") for (int r = 0; r < ROWS; ++r)
  f32 totals[ROWS];
  EACH_ROW totals[r] = 0;
  for (long block = 0; block < blocks; ++block) {
    const f32 zero = zero_point(zeros, zeros_start, strip, blocks, block, local_id());
    f32 chains[ROWS];
    EACH_ROW chains[r] = 0;
    for (long term = block * block_size; term < (block + 1) * block_size;
         term += 32 / BITS, words += STRIP) {
      const uint word = *words;
#pragma unroll
      for (int i = 0; i < 32 / BITS; ++i) {
        const f32 weight = (f32)(word >> (i * BITS) & ((1 << BITS) - 1)) - zero;
        EACH_ROW chains[r] =
            fma(a[a_start + min(first_row + r, m - 1) * k + term + i], weight, chains[r]);
      }
    }
    const f32 scale =
        LOAD(SCALE)(scales[scales_start + (strip * blocks + block) * STRIP + local_id()]);
    EACH_ROW totals[r] = fma(chains[r], scale, totals[r]);
  }
  EACH_ROW {
    const f32 total = bias_start == ABSENT ? totals[r] : totals[r] + bias[bias_start + column];
    if (first_row + r < m) out[out_start + (first_row + r) * n + column] = STORE(OUT)(total);
  }
}
