// A matrix product through tiles in local memory. An item holds ROWS by VECTORS sums in registers,
// each of LANES floats: one on a GPU, and a whole vector on a CPU.
#include "backends/gpu/kernels/product.cl"

#define GROUP_M (GROUP / GROUP_N)
#define TILE_M (GROUP_M * ROWS)
#define TILE_N (GROUP_N * VECTORS * LANES)

// Copies LANES neighbouring elements to `to`, `step` apart. `padding` stands in past the first
// `available`.
#define STAGE(dtype, from, available, padding, to, step)                       \
  if (JOIN(has_vectors_, dtype) && (step) == 1 && (available) >= LANES) {      \
    store_lanes(JOIN(widen_, dtype)(from), to);                                \
  } else {                                                                     \
    for (int e = 0; e < LANES; ++e) {                                          \
      (to)[e * (step)] = e < (available) ? LOAD(dtype)((from)[e]) : (padding); \
    }                                                                          \
  }

KERNEL(GROUP) tiled(PARAMETERS) {
  // The spare columns spread a column of either tile over the banks.
  LOCAL float left[TILE_M][TILE_K + LANES];
  LOCAL float right[TILE_K][TILE_N + LANES];
  const long tiles_m = (m + TILE_M - 1) / TILE_M;
  const long tiles_n = (n + TILE_N - 1) / TILE_N;
  const long first_row = group_id() % tiles_m * TILE_M;
  const long first_column = group_id() / tiles_m % tiles_n * TILE_N;
  FIND_MATRICES(group_id() / tiles_m / tiles_n);
  const int x = local_id() % GROUP_N;
  const int y = local_id() / GROUP_N;

#define EACH_SUM                                   \
  _Pragma("unroll") for (int r = 0; r < ROWS; ++r) \
      _Pragma("unroll") for (int v = 0; v < VECTORS; ++v)
  Floats totals[ROWS][VECTORS];
  Floats chains[ROWS][VECTORS];
  EACH_SUM totals[r][v] = chains[r][v] = 0;

  for (long first = 0; first < k; first += TILE_K) {
    // Past the end of k the products are -0, which leaves every sum as it is.
    for (int i = local_id() * LANES; i < TILE_M * TILE_K; i += GROUP * LANES) {
      const long row = first_row + i / TILE_K;
      const long term = first + i % TILE_K;
      STAGE(LEFT, a + row * a_stride + term, row < m ? k - term : 0, -0.0f,
            &left[i / TILE_K][i % TILE_K], 1)
    }
    for (int i = local_id() * LANES; i < TILE_K * TILE_N; i += GROUP * LANES) {
      if (n_stride == 1) {
        const long term = first + i / TILE_N;
        const long column = first_column + i % TILE_N;
        STAGE(RIGHT, b + term * k_stride + column, term < k ? n - column : 0, 0.0f,
              &right[i / TILE_N][i % TILE_N], 1)
      } else {
        const long term = first + i % TILE_K;
        const long column = first_column + i / TILE_K;
        STAGE(RIGHT, b + column * n_stride + term, column < n ? k - term : 0, 0.0f,
              &right[i % TILE_K][i / TILE_K], TILE_N + LANES)
      }
    }
    synchronize();
    Floats sums[ROWS][VECTORS];
    EACH_SUM sums[r][v] = chains[r][v];
    for (int i = 0; i < TILE_K; ++i) {
      EACH_SUM sums[r][v] = fma((Floats)left[r * GROUP_M + y][i],
                                load_lanes(&right[i][(v * GROUP_N + x) * LANES]), sums[r][v]);
    }
    const bool block_ends = (first + TILE_K) % CONTRACTION_BLOCK == 0 || first + TILE_K >= k;
    if (block_ends) {
      EACH_SUM totals[r][v] = first < CONTRACTION_BLOCK ? sums[r][v] : totals[r][v] + sums[r][v];
    }
    EACH_SUM chains[r][v] = block_ends ? (Floats)0 : sums[r][v];
    synchronize();
  }

  EACH_SUM {
    const long row = first_row + r * GROUP_M + y;
    const long column = first_column + (v * GROUP_N + x) * LANES;
    float sums[LANES];
    store_lanes(totals[r][v], sums);
    for (int e = 0; e < LANES && row < m && column + e < n; ++e) FINISH(sums[e], row, column + e);
  }
}
