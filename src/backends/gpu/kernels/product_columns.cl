// The product of few bf16 rows with bf16 weights whose columns are contiguous. Its time goes on
// reading the weights once. An item runs one contraction block of one column, for ROWS rows, and a
// group adds the results of its BLOCKS blocks in order.
//
// Neighbouring items must load neighbouring terms, yet each needs a column's terms in turn. So the
// operands pass through local memory, SLICE terms of each block at a time, and the next slice is on
// its way to registers meanwhile.
#include "backends/gpu/kernels/epilogue.cl"
#include "backends/gpu/kernels/product.cl"

#define BLOCKS (GROUP / 8 < MOST_BLOCKS ? GROUP / 8 : MOST_BLOCKS)
#define COLUMNS (GROUP / BLOCKS)
#define EIGHTS (SLICE / 8)
#define SLICES (CONTRACTION_BLOCK / SLICE)
#define LEFT_EIGHTS (ROWS * BLOCKS * EIGHTS)
#define LEFT_TURNS ((LEFT_EIGHTS + GROUP - 1) / GROUP)
#define OWN_ROWS ((ROWS + BLOCKS - 1) / BLOCKS)

// The first term of this item's Eight in `block`, at a stage: a slice of BLOCKS blocks.
#define TERM(stage, block) \
  (((stage) / SLICES * BLOCKS + (block)) * CONTRACTION_BLOCK + (stage) % SLICES * SLICE + part * 8)

// Past the end of k the products are -0, which leaves every sum as it is.
#define FETCH_RIGHT(stage)                                                             \
  EACH(j, EIGHTS) {                                                                    \
    const int chain = j * (GROUP / EIGHTS) + line;                                     \
    const int term = TERM(stage, chain / COLUMNS);                                     \
    next_right[j] = eight_of(0);                                                       \
    if (term < terms && chain % COLUMNS < columns)                                     \
      next_right[j] = *(GLOBAL const Eight*)(b + (chain % COLUMNS) * n_stride + term); \
  }
#define FETCH_LEFT(stage)                                                            \
  EACH(j, LEFT_TURNS) {                                                              \
    const int chain = j * (GROUP / EIGHTS) + line;                                   \
    const int term = TERM(stage, chain % BLOCKS);                                    \
    next_left[j] = eight_of(NEGATIVE_ZERO);                                          \
    if (term < terms && chain / BLOCKS < rows)                                       \
      next_left[j] = *(GLOBAL const Eight*)(a + (chain / BLOCKS) * a_stride + term); \
  }

KERNEL(GROUP) columns(PARAMETERS, EPILOGUE_PARAMETERS) {
  // The spare element of each line spreads the lines over the banks.
  LOCAL Eight right[GROUP][EIGHTS + 1];
  LOCAL Four left[ROWS * BLOCKS][2 * EIGHTS + 1];
  LOCAL float results[ROWS][GROUP];
  admit_next_kernel();
  const long tiles_m = (m + ROWS - 1) / ROWS;
  const long strips = (n + COLUMNS - 1) / COLUMNS;
  const long strip = quotient(group_id(), tiles_m);
  const long matrix = quotient(strip, strips);
  const long first_row = (group_id() - strip * tiles_m) * ROWS;
  const long first_column = (strip - matrix * strips) * COLUMNS;
  FIND_MATRICES(matrix);
  a += first_row * a_stride;
  b += first_column * n_stride;
  const int rows = (int)min(m - first_row, (long)ROWS);
  const int columns = (int)min(n - first_column, (long)COLUMNS);
  const int terms = (int)k;
  // What this item moves, and what it multiplies.
  const int line = local_id() / EIGHTS;
  const int part = local_id() % EIGHTS;
  const int block = local_id() / COLUMNS;
  const int own_column = local_id() % COLUMNS;

  Eight next_right[EIGHTS];
  Eight next_left[LEFT_TURNS];
  FETCH_RIGHT(0)
  await_previous_kernel();
  FETCH_LEFT(0)

  float totals[OWN_ROWS];
  float chains[ROWS];
  EACH(r, OWN_ROWS) totals[r] = -0.0f;
  EACH(r, ROWS) chains[r] = 0;
  const int rounds = (terms + BLOCKS * CONTRACTION_BLOCK - 1) / (BLOCKS * CONTRACTION_BLOCK);
  const int stages = terms < CONTRACTION_BLOCK ? (terms + SLICE - 1) / SLICE : rounds * SLICES;
  for (int stage = 0; stage < stages; ++stage) {
    EACH(j, EIGHTS) right[j * (GROUP / EIGHTS) + line][part] = next_right[j];
    EACH(j, LEFT_TURNS) {
      const int chain = j * (GROUP / EIGHTS) + line;
      if (chain >= ROWS * BLOCKS) continue;
      EACH(h, 2) left[chain][2 * part + h] = half_of(next_left[j], h);
    }
    synchronize();
    if (stage + 1 < stages) {
      FETCH_RIGHT(stage + 1)
      FETCH_LEFT(stage + 1)
    }
#pragma unroll 4
    for (int j = 0; j < EIGHTS; ++j) {
      const Eight weights = right[local_id()][j];
      EACH(h, 2) {
        const Four w = half_of(weights, h);
        EACH(r, ROWS) chains[r] = chained(left[r * BLOCKS + block][2 * j + h], w, chains[r]);
      }
    }
    const bool blocks_end = (stage + 1) % SLICES == 0 || stage + 1 == stages;
    if (blocks_end) {
      EACH(r, ROWS) {
        results[r][local_id()] = chains[r];
        chains[r] = 0;
      }
    }
    synchronize();
    EACH(r, OWN_ROWS) EACH(j, BLOCKS) {
      const bool exists = (stage / SLICES * BLOCKS + j) * CONTRACTION_BLOCK < terms;
      if (blocks_end && exists && r * BLOCKS + block < ROWS)
        totals[r] += results[r * BLOCKS + block][j * COLUMNS + own_column];
    }
  }

  const long column = first_column + own_column;
  EACH(r, OWN_ROWS) {
    const long row = first_row + r * BLOCKS + block;
    if (r * BLOCKS + block < rows && column < n)
      out[row * out_stride + column] =
          AFTER_EPILOGUE(WITH_BIAS(totals[r], column), row * n + column);
  }
}
