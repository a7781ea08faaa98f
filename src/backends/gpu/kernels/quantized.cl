// The product of few rows with quantised weights. An item runs the chains of one block, for ROWS
// rows and four neighbouring columns. A group has BLOCKS blocks in flight, and then scales and adds
// their results in order.
#include "backends/gpu/kernels/levels.cl"

#define COLUMNS 16
#define BLOCKS (GROUP / (COLUMNS / 4))
#define OWN_SUMS ((ROWS * COLUMNS + GROUP - 1) / GROUP)
#define RUN WORD_TERMS
DECLARE_RUN(Terms, LEFT);

// A block has a whole number of times AHEAD words.
KERNEL(GROUP)
quantized(PARAMETERS) {
  LOCAL Four results[ROWS][BLOCKS][COLUMNS / 4];
  LOCAL Four factors[BLOCKS][COLUMNS / 4];
  admit_next_kernel();
  const long row_tiles = (m + ROWS - 1) / ROWS;
  const long first_column = quotient(group_id(), row_tiles) * COLUMNS;
  const long first_row = (group_id() - first_column / COLUMNS * row_tiles) * ROWS;
  const long strip = first_column / STRIP;
  const int quad = local_id() % (COLUMNS / 4);
  const int place = local_id() / (COLUMNS / 4);
  const int lane = first_column % STRIP + 4 * quad;
  const int block_words = (int)block_size / RUN;
  const long words = blocks * block_words;
  GLOBAL const Eight* levels =
      (GLOBAL const Eight*)(weights + weights_start) + (strip * words * STRIP + lane) / 4;
  GLOBAL const Terms* terms = (GLOBAL const Terms*)(a + a_start);
  await_previous_kernel();

  float totals[OWN_SUMS];
  EACH(s, OWN_SUMS) totals[s] = 0;
  for (long first = 0; first < blocks; first += BLOCKS) {
    const long block = first + place;
    Four zero, scale;
    Four chains[ROWS];
    EACH(e, 4) {
      const long own = min(block, blocks - 1);
      zero.at[e] = zero_point(zeros, zeros_start, strip, blocks, own, lane + e);
      scale.at[e] = SCALE_OF(strip, own, lane + e);
      EACH(r, ROWS) chains[r].at[e] = 0;
    }
    for (int done = 0; block < blocks && done < block_words; done += AHEAD) {
      const long word = block * block_words + done;
      Eight fetched[AHEAD];  // A word of each of the four columns.
      EACH(j, AHEAD) fetched[j] = levels[(word + j) * (STRIP / 4)];
      EACH(j, AHEAD) {
        Terms x[ROWS];
        EACH(r, ROWS) x[r] = terms[min(first_row + r, m - 1) * words + word + j];
        EACH(i, RUN) EACH(e, 4) {
          const float weight = WEIGHT(fetched[j].pairs[e], i, zero.at[e]);
          EACH(r, ROWS) chains[r].at[e] = fma(LOAD(LEFT)(x[r].at[i]), weight, chains[r].at[e]);
        }
      }
    }
    synchronize();
    EACH(r, ROWS) results[r][place][quad] = chains[r];
    factors[place][quad] = scale;
    synchronize();
    EACH(s, OWN_SUMS) {
      const int r = (s * GROUP + local_id()) / COLUMNS;
      const int c = local_id() % COLUMNS;
      const int count = r < ROWS ? (int)min(blocks - first, (long)BLOCKS) : 0;
#pragma unroll 8
      for (int j = 0; j < count; ++j)
        totals[s] = fma(results[r][j][c / 4].at[c % 4], factors[j][c / 4].at[c % 4], totals[s]);
    }
  }
  EACH(s, OWN_SUMS) {
    const int r = (s * GROUP + local_id()) / COLUMNS;
    const long column = first_column + local_id() % COLUMNS;
    if (r < ROWS && first_row + r < m && column < n) FINISH(totals[s], first_row + r, column);
  }
}
