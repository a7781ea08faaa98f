#include "backends/gpu/kernels/epilogue.cl"
#include "backends/gpu/kernels/rows.cl"

KERNEL(GROUP)
norm_rows(long first_group, TENSOR(OUT, out), TENSOR(IN, in), long rows, long length, long centre,
          long epsilon, TENSOR(WIDE, scale), TENSOR(WIDE, bias), TENSOR(WIDE, means),
          TENSOR(WIDE, inverses), EPILOGUE_PARAMETERS) {
  admit_next_kernel();
  FIND_ROW;
  await_previous_kernel();
  ACC mean = 0;
  if (centre) {
    REDUCE_ROW(mean, PLUS, 0, X(i))
  }
  mean = ON_ACC(divide)(mean, (ACC)length);
  ACC squares;
  REDUCE_ROW(squares, PLUS, 0, (X(i) - mean) * (X(i) - mean))
  const ACC variance = ON_ACC(divide)(squares, (ACC)length);
  const ACC inverse = ON_ACC(reciprocal)(ON_ACC(sqrt)(variance + ON_ACC(from_bits)(epsilon)));
  const bool reports = lane == 0 && written > 0;
  if (reports && means_start != ABSENT) means[means_start + row] = STORE(WIDE)(mean);
  if (reports && inverses_start != ABSENT) inverses[inverses_start + row] = STORE(WIDE)(inverse);
  // All loads come before the stores, which the compiler must assume could change what they read.
  for (long first = lane; first < written; first += RUN * TEAM) {
    STORED(OUT) results[RUN];
    EACH(e, RUN) {
      const long column = min(first + e * TEAM, length - 1);
      ACC y = (X(column) - mean) * inverse;
      if (scale_start != ABSENT) y = y * LOAD(WIDE)(scale[scale_start + column]);
      if (bias_start != ABSENT) y = y + LOAD(WIDE)(bias[bias_start + column]);
      results[e] = AFTER_EPILOGUE(y, row * length + column);
    }
    EACH(e, RUN) if (first + e * TEAM < length) out[first + e * TEAM] = results[e];
  }
}
