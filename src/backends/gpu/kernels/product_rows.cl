// A matrix product for few rows, whose time goes on reading the right operand once. An item runs
// the chains of one contraction block for RUN neighbouring columns. A group has BLOCKS blocks in
// flight, and adds their results in order.
#include "backends/gpu/kernels/product.cl"

#define COLUMNS (GROUP / BLOCKS * RUN)
DECLARE_RUN(RightRun, RIGHT);

// `in_runs` is whether each row of `b` is a whole number of aligned runs.
KERNEL(GROUP) rows(PARAMETERS, long in_runs) {
  LOCAL ACC results[BLOCKS][COLUMNS];
  const long strips = (n + COLUMNS - 1) / COLUMNS;
  const long row = group_id() % m;
  const int offset = local_id() % (GROUP / BLOCKS) * RUN;
  const int block = local_id() / (GROUP / BLOCKS);
  const long column = group_id() / m % strips * COLUMNS + offset;
  FIND_MATRICES(group_id() / m / strips);
  a += row * a_stride;
  b += column * n_stride;

  const int columns = (int)min(n - column, (long)RUN);
  ACC totals[RUN];
  for (long first = 0; first < k; first += BLOCKS * CONTRACTION_BLOCK) {
    const long begin = first + block * CONTRACTION_BLOCK;
    const long end = column < n ? min(k, begin + CONTRACTION_BLOCK) : begin;
    ACC chains[RUN];
    EACH(e, RUN) chains[e] = 0;
    long i = begin;
    for (; in_runs && i + AHEAD <= end; i += AHEAD) {
      RightRun runs[AHEAD];
      EACH(j, AHEAD) runs[j] = *(GLOBAL const RightRun*)(b + (i + j) * k_stride);
      EACH(j, AHEAD) {
        const ACC x = LOAD(LEFT)(a[i + j]);
        EACH(e, RUN) chains[e] = ON_ACC(multiply_add)(x, LOAD(RIGHT)(runs[j].at[e]), chains[e]);
      }
    }
    for (; i < end; ++i) {
      const ACC x = LOAD(LEFT)(a[i]);
      EACH(e, RUN) {
        const ACC factor = LOAD(RIGHT)(b[i * k_stride + (e < columns ? e : 0) * n_stride]);
        chains[e] = ON_ACC(multiply_add)(x, factor, chains[e]);
      }
    }
    synchronize();
    EACH(e, RUN) results[block][offset + e] = chains[e];
    synchronize();
    for (int j = 0; block == 0 && j < BLOCKS && first + j * CONTRACTION_BLOCK < k; ++j) {
      EACH(e, RUN) {
        const ACC chain = results[j][offset + e];
        totals[e] = first == 0 && j == 0 ? chain : ON_ACC(add)(totals[e], chain);
      }
    }
  }
  EACH(e, RUN) {
    if (block == 0 && e < columns) FINISH(totals[e], row, column + e);
  }
}
