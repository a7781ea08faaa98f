// Products through tiles in local memory. An item holds ROWS by COLUMNS sums in registers. While
// the group multiplies one pair of tiles, the next pair is on its way to a second buffer.

#define GROUP_M (GROUP / GROUP_N)
#define TILE_M (GROUP_M * ROWS)
#define TILE_N (GROUP_N * COLUMNS)
DECLARE_RUN(LeftRun, LEFT);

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
// Where in the tile sum (r, c) lies.
#define ROW_OF(r) (((r) / 4 * GROUP_M + local_id() / GROUP_N) * 4 + (r) % 4)
#define COLUMN_OF(c) (((c) / 4 * GROUP_N + local_id() % GROUP_N) * 4 + (c) % 4)

// Declares this group's `rows` and `columns` of an m by n `matrix`. The spare elements spread a
// column of either tile over the banks.
#define FIND_TILE                                                 \
  LOCAL Four left[2][TILE_K][TILE_M / 4 + 1];                     \
  LOCAL Four right[2][TILE_K][TILE_N / 4 + 1];                    \
  const long tiles_m = (m + TILE_M - 1) / TILE_M;                 \
  const long tiles_n = (n + TILE_N - 1) / TILE_N;                 \
  const long strip = quotient(group_id(), tiles_m);               \
  const long matrix = quotient(strip, tiles_n);                   \
  const long first_row = (group_id() - strip * tiles_m) * TILE_M; \
  const long first_column = (strip - matrix * tiles_n) * TILE_N;  \
  const int rows = (int)min(m - first_row, (long)TILE_M);         \
  const int columns = (int)min(n - first_column, (long)TILE_N)

// Declares the `totals` of `terms` terms, which start at `zero`. The kernel defines three macros:
// FETCH_TILES loads the terms from `next` on into `next_left` and registers of its own, STAGE_RIGHT
// moves those to `right[side]`, and WITH_BLOCK gives total (r, c) after a `block` of terms.
//
// Each turn multiplies the terms before `next`, so the first only fetches.
#define SUM_TILES(zero, block)                                                               \
  LeftRun next_left[TURNS(TILE_M)];                                                          \
  float totals[ROWS][COLUMNS];                                                               \
  float chains[ROWS][COLUMNS];                                                               \
  EACH_SUM {                                                                                 \
    totals[r][c] = zero;                                                                     \
    chains[r][c] = 0;                                                                        \
  }                                                                                          \
  for (int next = 0, side = 0; next < terms + TILE_K; next += TILE_K, side ^= 1) {           \
    if (next < terms) {                                                                      \
      FETCH_TILES                                                                            \
    }                                                                                        \
    if (next > 0) {                                                                          \
      EACH(i, TILE_K) {                                                                      \
        Four xs[ROWS / 4];                                                                   \
        Four ys[COLUMNS / 4];                                                                \
        EACH(r, ROWS / 4) xs[r] = left[side ^ 1][i][r * GROUP_M + local_id() / GROUP_N];     \
        EACH(c, COLUMNS / 4) ys[c] = right[side ^ 1][i][c * GROUP_N + local_id() % GROUP_N]; \
        EACH_SUM chains[r][c] = fma(xs[r / 4].at[r % 4], ys[c / 4].at[c % 4], chains[r][c]); \
      }                                                                                      \
      if (next % (block) == 0 || next >= terms) {                                            \
        EACH_SUM {                                                                           \
          totals[r][c] = WITH_BLOCK(r, c);                                                   \
          chains[r][c] = 0;                                                                  \
        }                                                                                    \
      }                                                                                      \
    }                                                                                        \
    if (next < terms) {                                                                      \
      STAGE(next_left, LEFT, left[side], TILE_M, 1)                                          \
      STAGE_RIGHT                                                                            \
    }                                                                                        \
    synchronize();                                                                           \
  }
