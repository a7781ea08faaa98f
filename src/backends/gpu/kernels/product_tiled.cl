// A matrix product in tiles. With WINDOWS it is a convolution: the rows of the left operand are
// windows of the image `a`, which are gathered as they are needed.
#include "backends/gpu/kernels/product.cl"
#include "backends/gpu/kernels/taps.cl"
#include "backends/gpu/kernels/tiles.cl"

DECLARE_RUN(RightRun, RIGHT);

#if WINDOWS

// `a_stride` is that of the pixels, each tap has `channels` terms, and the padding is zeros.
#define OWN_PARAMETERS WORDS(window), long window_rank, long channels

// Finds the pixel under a tap, unless this item's run `j` is at that tap already.
#define MOVE_TO(tap)                                                           \
  if (taps[j] != (tap)) {                                                      \
    taps[j] = (tap);                                                           \
    sources[j] = source_pixel(window, window_rank, first_row + line, taps[j]); \
  }

#define FETCH_LEFT                                                                    \
  EACH_RUN(TILE_M) {                                                                  \
    const int line = LINE_OF(i, TILE_M, 1);                                           \
    const int term = next + TERM_OF(i, TILE_M, 1);                                    \
    const int available = line < rows ? terms - term : 0;                             \
    int tap = term / (int)channels;                                                   \
    int channel = term - tap * (int)channels;                                         \
    EACH(e, RUN) next_left[j].at[e] = e < available ? 0 : STORE(LEFT)(-0.0f);         \
    if (a_in_runs && available > 0) {                                                 \
      MOVE_TO(tap)                                                                    \
      if (sources[j] >= 0)                                                            \
        next_left[j] = *(GLOBAL const LeftRun*)(a + sources[j] * a_stride + channel); \
    } else {                                                                          \
      for (int done = 0; done < min(available, RUN);                                  \
           done += (int)channels - channel, channel = 0, ++tap) {                     \
        MOVE_TO(tap)                                                                  \
        EACH(e, RUN) {                                                                \
          if (sources[j] >= 0 && e >= done && channel + e - done < channels)          \
            next_left[j].at[e] = a[sources[j] * a_stride + channel + e - done];       \
        }                                                                             \
      }                                                                               \
    }                                                                                 \
  }

#else

// With ONLY_MARKED, a tile is left as it is unless one of its rows or columns has a NaN for its
// mark.
#define OWN_PARAMETERS TENSOR(float32, row_marks), TENSOR(float32, column_marks)
#define FETCH_LEFT \
  FETCH(next_left, LeftRun, a, a_stride, TILE_M, 1, rows, a_in_runs, STORE(LEFT)(-0.0f))

#endif

#define FETCH_TILES                                                                             \
  FETCH_LEFT                                                                                    \
  FETCH(next_right, RightRun, b, BY_COLUMNS ? n_stride : k_stride, TILE_N, BY_COLUMNS, columns, \
        b_in_runs, 0)
#define STAGE_RIGHT STAGE(next_right, RIGHT, right[side], TILE_N, BY_COLUMNS)
#define WITH_BLOCK(r, c) (totals[r][c] + chains[r][c])

// The first two arguments say whether an operand's runs are aligned.
KERNEL(GROUP) tiled(PARAMETERS, long b_in_runs, long a_in_runs, OWN_PARAMETERS) {
  FIND_TILE;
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
#if WINDOWS
  int taps[TURNS(TILE_M)];
  long sources[TURNS(TILE_M)];
  EACH(j, TURNS(TILE_M)) taps[j] = -1;
#else
  a += first_row * a_stride;
#endif
  b += first_column * n_stride;
  const int terms = (int)k;
  RightRun next_right[TURNS(TILE_N)];
  SUM_TILES(-0.0f, CONTRACTION_BLOCK)
  EACH_SUM {
    if (ROW_OF(r) < rows && COLUMN_OF(c) < columns)
      FINISH(totals[r][c], first_row + ROW_OF(r), first_column + COLUMN_OF(c));
  }
}
