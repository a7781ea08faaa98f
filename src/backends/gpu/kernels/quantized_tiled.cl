// The product of many rows with quantised weights. A tile's columns are one strip, and its terms
// lie in one block. It holds levels less their zero points, and a block's chains are scaled at its
// end.
#include "backends/gpu/kernels/levels.cl"
#include "backends/gpu/kernels/tiles.cl"

#define TILE_WORDS (TILE_K / WORD_TERMS * STRIP)
#define WORD_TURNS ((TILE_WORDS + GROUP - 1) / GROUP)
#define EACH_WORD                                                   \
  _Pragma("unroll") for (int j = 0, i = local_id(); j < WORD_TURNS; \
                         ++j, i += GROUP) if (i < TILE_WORDS)

#define FETCH_TILES                                                                  \
  FETCH(next_left, LeftRun, a, (long)terms, TILE_M, 1, rows, 1, 0)                   \
  const int block = next / (int)block_size;                                          \
  EACH_WORD {                                                                        \
    next_words[j] = words[next / WORD_TERMS * (long)STRIP + i];                      \
    next_zeros[j] = zero_point(zeros, zeros_start, strip, blocks, block, i % STRIP); \
  }                                                                                  \
  EACH(c, COLUMNS) next_factors[c] = SCALE_OF(strip, block, COLUMN_OF(c));

#define STAGE_RIGHT                                                    \
  EACH_WORD EACH(e, WORD_TERMS) {                                      \
    right[side][i / STRIP * WORD_TERMS + e][i % STRIP / 4].at[i % 4] = \
        WEIGHT(next_words[j], e, next_zeros[j]);                       \
  }                                                                    \
  EACH(c, COLUMNS) factors[c] = next_factors[c];

#define WITH_BLOCK(r, c) fma(chains[r][c], factors[c], totals[r][c])

KERNEL(GROUP) quantized_tiled(PARAMETERS) {
  FIND_TILE;
  const int terms = (int)(blocks * block_size);
  a += a_start + first_row * terms;
  GLOBAL const uint* words =
      (GLOBAL const uint*)(weights + weights_start) + strip * (terms / WORD_TERMS) * STRIP;
  uint next_words[WORD_TURNS];
  float next_zeros[WORD_TURNS];
  float next_factors[COLUMNS];
  float factors[COLUMNS];
  SUM_TILES(0, (int)block_size)
  EACH_SUM {
    if (ROW_OF(r) < rows && COLUMN_OF(c) < columns)
      FINISH(totals[r][c], first_row + ROW_OF(r), first_column + COLUMN_OF(c));
  }
}
