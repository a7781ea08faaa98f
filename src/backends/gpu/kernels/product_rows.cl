// A matrix product for few rows, whose time goes on reading the right operand once. An item runs
// the chains of one contraction block for RUN neighbouring columns. A group has BLOCKS blocks in
// flight, and adds their results in order.
#include "backends/gpu/kernels/product.cl"

#define COLUMNS (GROUP / BLOCKS * RUN)
#define TERMS 8  // On a CPU, each pass over the chains adds this many.
#define EACH_TERM _Pragma("unroll") for (int j = 0; j < TERMS; ++j)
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
#if LANES > 1
#define EACH_COLUMN for (long e = 0; e < columns; ++e)
#else
#define EACH_COLUMN _Pragma("unroll") for (int e = 0; e < RUN; ++e)
#endif
  ACC totals[RUN];
  for (long first = 0; first < k; first += BLOCKS * CONTRACTION_BLOCK) {
    const long begin = first + block * CONTRACTION_BLOCK;
    const long end = column < n ? min(k, begin + CONTRACTION_BLOCK) : begin;
    ACC chains[RUN];
    EACH_COLUMN chains[e] = 0;
    long i = begin;
#if LANES == 1
    if (in_runs) {
#pragma unroll 8
      for (; i < end; ++i) {
        const RightRun run = *(GLOBAL const RightRun*)(b + i * k_stride);
        EACH_COLUMN chains[e] =
            ON_ACC(multiply_add)(LOAD(LEFT)(a[i]), LOAD(RIGHT)(run.at[e]), chains[e]);
      }
    }
#elif JOIN(has_vectors_, RIGHT)
    for (; n_stride == 1 && columns >= LANES && i + TERMS <= end; i += TERMS) {
      float x[TERMS];
      EACH_TERM x[j] = LOAD(LEFT)(a[i + j]);
      long e = 0;
      for (; e + LANES <= columns; e += LANES) {
        Floats chain = load_lanes(chains + e);
        EACH_TERM chain = fma((Floats)x[j], JOIN(widen_, RIGHT)(b + (i + j) * k_stride + e), chain);
        store_lanes(chain, chains + e);
      }
      for (; e < columns; ++e) {
        EACH_TERM chains[e] = fma(x[j], LOAD(RIGHT)(b[(i + j) * k_stride + e]), chains[e]);
      }
    }
#endif
    for (; i < end; ++i) {
      const ACC x = LOAD(LEFT)(a[i]);
      EACH_COLUMN {
        const ACC factor = LOAD(RIGHT)(b[i * k_stride + (e < columns ? e : 0) * n_stride]);
        chains[e] = ON_ACC(multiply_add)(x, factor, chains[e]);
      }
    }
    synchronize();
    EACH_COLUMN results[block][offset + e] = chains[e];
    synchronize();
    for (int j = 0; block == 0 && j < BLOCKS && first + j * CONTRACTION_BLOCK < k; ++j) {
      EACH_COLUMN {
        const ACC chain = results[j][offset + e];
        totals[e] = first == 0 && j == 0 ? chain : ON_ACC(add)(totals[e], chain);
      }
    }
  }
  EACH_COLUMN {
    if (block == 0 && e < columns) FINISH(totals[e], row, column + e);
  }
}
