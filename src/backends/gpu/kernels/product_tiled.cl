// A matrix product through tiles in local memory. An item holds ROWS by COLUMNS sums in registers.
// While the group multiplies one pair of tiles, the next pair is on its way to a second buffer.
#include "backends/gpu/kernels/product.cl"

#define GROUP_M (GROUP / GROUP_N)
#define TILE_M (GROUP_M * ROWS)
#define TILE_N (GROUP_N * COLUMNS)
DECLARE_RUN(LeftRun, LEFT);
DECLARE_RUN(RightRun, RIGHT);

// A tile has TILE_K terms of `size` lines, which are rows of `a` or columns of `b`. It moves in
// runs, either `along` the terms or across the lines. These place run `i`. Two neighbouring items
// share a line, so that they load a whole sector and store to different banks.
#define LINE_OF(i, size, along) ((along) ? (i) / 2 % (size) : (i) % ((size) / RUN) * RUN)
#define TERM_OF(i, size, along) \
  ((along) ? ((i) / (2 * (size)) * 2 + (i) % 2) * RUN : (i) / ((size) / RUN))
#define TURNS(size) (((size) * TILE_K / RUN + GROUP - 1) / GROUP)
#define EACH_RUN(size)                                               \
  _Pragma("unroll") for (int j = 0, i = local_id(); j < TURNS(size); \
                         ++j, i += GROUP) if (i < (size) * TILE_K / RUN)

// `x` has `lines` more lines. Past the end of k the products are -0, which leaves every sum as it
// is.
#define FETCH(runs, Run, x, stride, size, along, lines, in_runs, padding)                    \
  EACH_RUN(size) {                                                                           \
    const int line = LINE_OF(i, size, along);                                                \
    const int term = next + TERM_OF(i, size, along);                                         \
    const int available =                                                                    \
        (along) ? (line < (lines) ? terms - term : 0) : (term < terms ? (lines) - line : 0); \
    const long from = (along) ? line * (stride) + term : term * (stride) + line;             \
    if ((in_runs) && available >= RUN) {                                                     \
      runs[j] = *(GLOBAL const Run*)(x + from);                                              \
    } else {                                                                                 \
      EACH(e, RUN) runs[j].at[e] = e < available ? x[from + e] : (padding);                  \
    }                                                                                        \
  }

#define STAGE(runs, dtype, tile, size, along)                                  \
  EACH_RUN(size) {                                                             \
    const int line = LINE_OF(i, size, along);                                  \
    const int term = TERM_OF(i, size, along);                                  \
    EACH(h, RUN / 4) {                                                         \
      Four four;                                                               \
      EACH(e, 4) four.at[e] = LOAD(dtype)(runs[j].at[4 * h + e]);              \
      if (along) {                                                             \
        EACH(e, 4) tile[term + 4 * h + e][line / 4].at[line % 4] = four.at[e]; \
      } else {                                                                 \
        tile[term][line / 4 + h] = four;                                       \
      }                                                                        \
    }                                                                          \
  }

#define EACH_SUM EACH(r, ROWS) EACH(c, COLUMNS)

// The first two arguments say whether an operand's runs are aligned. With ONLY_MARKED, a tile is
// left as it is unless one of its rows or columns has a NaN for its mark.
KERNEL(GROUP)
tiled(PARAMETERS, long a_in_runs, long b_in_runs, TENSOR(float32, row_marks),
      TENSOR(float32, column_marks)) {
  // The spare elements spread a column of either tile over the banks.
  LOCAL Four left[2][TILE_K][TILE_M / 4 + 1];
  LOCAL Four right[2][TILE_K][TILE_N / 4 + 1];
  const long tiles_m = (m + TILE_M - 1) / TILE_M;
  const long tiles_n = (n + TILE_N - 1) / TILE_N;
  const long strip = quotient(group_id(), tiles_m);
  const long matrix = quotient(strip, tiles_n);
  const long first_row = (group_id() - strip * tiles_m) * TILE_M;
  const long first_column = (strip - matrix * tiles_n) * TILE_N;
  const int rows = (int)min(m - first_row, (long)TILE_M);
  const int columns = (int)min(n - first_column, (long)TILE_N);
  const int terms = (int)k;
#if ONLY_MARKED
  LOCAL float marks[GROUP];
  float mark = 0;
  for (int i = local_id(); i < rows; i += GROUP) mark += row_marks[row_marks_start + first_row + i];
  for (int i = local_id(); i < columns; i += GROUP)
    mark += column_marks[column_marks_start + first_column + i];
  marks[local_id()] = mark;
  synchronize();
  for (int i = 0; i < min(GROUP, max(TILE_M, TILE_N)); ++i) mark += marks[i];
  if (!is_nan(mark)) return;
#endif
  FIND_MATRICES(matrix);
  a += first_row * a_stride;
  b += first_column * n_stride;
  const int x = local_id() % GROUP_N;
  const int y = local_id() / GROUP_N;

  LeftRun next_left[TURNS(TILE_M)];
  RightRun next_right[TURNS(TILE_N)];
  float totals[ROWS][COLUMNS];
  float chains[ROWS][COLUMNS];
  EACH_SUM {
    totals[r][c] = -0.0f;
    chains[r][c] = 0;
  }

  // Each turn multiplies the terms before `next`, so the first only fetches.
  for (int next = 0, side = 0; next < terms + TILE_K; next += TILE_K, side ^= 1) {
    if (next < terms) {
      FETCH(next_left, LeftRun, a, a_stride, TILE_M, 1, rows, a_in_runs, STORE(LEFT)(-0.0f))
      FETCH(next_right, RightRun, b, BY_COLUMNS ? n_stride : k_stride, TILE_N, BY_COLUMNS, columns,
            b_in_runs, 0)
    }
    if (next > 0) {
      EACH(i, TILE_K) {
        Four xs[ROWS / 4];
        Four ys[COLUMNS / 4];
        EACH(r, ROWS / 4) xs[r] = left[side ^ 1][i][r * GROUP_M + y];
        EACH(c, COLUMNS / 4) ys[c] = right[side ^ 1][i][c * GROUP_N + x];
        EACH_SUM chains[r][c] = fma(xs[r / 4].at[r % 4], ys[c / 4].at[c % 4], chains[r][c]);
      }
      if (next % CONTRACTION_BLOCK == 0 || next >= terms) {
        EACH_SUM {
          totals[r][c] += chains[r][c];
          chains[r][c] = 0;
        }
      }
    }
    if (next < terms) {
      STAGE(next_left, LEFT, left[side], TILE_M, 1)
      STAGE(next_right, RIGHT, right[side], TILE_N, BY_COLUMNS)
    }
    synchronize();
  }

  EACH_SUM {
    const int row = (r / 4 * GROUP_M + y) * 4 + r % 4;
    const int column = (c / 4 * GROUP_N + x) * 4 + c % 4;
    if (row < rows && column < columns)
      FINISH(totals[r][c], first_row + row, first_column + column);
  }
}
