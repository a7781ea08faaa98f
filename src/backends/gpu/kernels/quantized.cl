// The product with weights of BITS bits. A group takes ROWS rows of one strip, and an item VECTORS
// vectors of its columns. The dtypes are IN, OUT, SCALE and ZERO.
#include "backends/gpu/kernels/vectors.cl"

#define COLUMNS (STRIP / GROUP)
#define VECTORS (COLUMNS / LANES)
#define MASK ((1 << BITS) - 1)
#define EACH_ROW _Pragma("unroll") for (int r = 0; r < ROWS; ++r)
#define EACH_VECTOR _Pragma("unroll") for (int v = 0; v < VECTORS; ++v)

ANYBF16_LANE f32 zero_point(TENSOR(ZERO, zeros), long strip, long blocks, long block, long lane) {
  if (zeros_start == ABSENT) return 1 << (BITS - 1);
#if PACKED_ZEROS
  const long line = strip * ((blocks * BITS + 7) / 8) + block * BITS / 8;
  return zeros[zeros_start + line * STRIP + lane] >> (int)(block * BITS % 8) & MASK;
#else
  return LOAD(ZERO)(zeros[zeros_start + (strip * blocks + block) * STRIP + lane]);
#endif
}

KERNEL(GROUP)
quantized(long first_group, TENSOR(OUT, out), TENSOR(IN, a), TENSOR(uint8, weights),
          TENSOR(SCALE, scales), TENSOR(ZERO, zeros), TENSOR(float32, bias), long m, long n,
          long blocks, long block_size) {
  const long row_tiles = (m + ROWS - 1) / ROWS;
  const long first_row = group_id() % row_tiles * ROWS;
  const long strip = group_id() / row_tiles;
  const long lane = local_id() * COLUMNS;
  const long column = strip * STRIP + lane;
  const long k = blocks * block_size;
  GLOBAL const int* words =
      (GLOBAL const int*)(weights + weights_start) + strip * (k * BITS / 32) * STRIP + lane;

  Floats totals[ROWS][VECTORS];
  EACH_ROW EACH_VECTOR totals[r][v] = 0;
  for (long block = 0; block < blocks; ++block) {
    f32 zero[COLUMNS];
    f32 scale[COLUMNS];
    for (int e = 0; e < COLUMNS; ++e) {
      zero[e] = zero_point(zeros, zeros_start, strip, blocks, block, lane + e);
      scale[e] = LOAD(SCALE)(scales[scales_start + (strip * blocks + block) * STRIP + lane + e]);
    }
    Floats chains[ROWS][VECTORS];
    EACH_ROW EACH_VECTOR chains[r][v] = 0;
    for (long term = block * block_size; term < (block + 1) * block_size;
         term += 32 / BITS, words += STRIP) {
#pragma unroll
      for (int i = 0; i < 32 / BITS; ++i) {
        EACH_VECTOR {
          const Words q = load_lanes(words + v * LANES) >> (i * BITS) & MASK;
          const Floats weight = to_floats(q) - load_lanes(zero + v * LANES);
          EACH_ROW {
            const Floats x = LOAD(IN)(a[a_start + min(first_row + r, m - 1) * k + term + i]);
            chains[r][v] = fma(x, weight, chains[r][v]);
          }
        }
      }
    }
    EACH_ROW EACH_VECTOR {
      totals[r][v] = fma(chains[r][v], load_lanes(scale + v * LANES), totals[r][v]);
    }
  }
  EACH_ROW {
    f32 sums[COLUMNS];
    EACH_VECTOR store_lanes(totals[r][v], sums + v * LANES);
    for (long e = 0; e < COLUMNS && column + e < n && first_row + r < m; ++e) {
      const f32 total = bias_start == ABSENT ? sums[e] : sums[e] + bias[bias_start + column + e];
      out[out_start + (first_row + r) * n + column + e] = STORE(OUT)(total);
    }
  }
}
