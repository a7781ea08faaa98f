// Softmax and the norms, from dtype IN to dtype OUT, with a team for each row. WIDE is the dtype of
// ACC. The steps are those of the CPU, in the same order.
#include "backends/gpu/kernels/partials.cl"

// A team past the last row repeats it, since every item must reach every barrier.
#define FIND_ROW                                               \
  LOCAL ACC all_cells[GROUP];                                  \
  const int lane = local_id() % TEAM;                          \
  IN_LOCAL ACC* cells = all_cells + local_id() / TEAM;         \
  const long row = min(global_id() / TEAM, rows - 1);          \
  const long written = global_id() / TEAM < rows ? length : 0; \
  in += in_start + row * length;                               \
  out += out_start + row * length

#define X(i) LOAD(IN)(in[i])

KERNEL(GROUP)
softmax(long first_group, TENSOR(OUT, out), TENSOR(IN, in), long rows, long length,
        long logarithmic, long zero_if_all_masked) {
  FIND_ROW;
  const ACC masked = -infinity();
  ACC top;
  REDUCE_ROW(top, ON_ACC(maximum), masked, X(i))
  ACC sum;
  REDUCE_ROW(sum, ON_ACC(add), 0, ON_ACC(exp)(X(i) - top))
  const ACC finish = logarithmic ? ON_ACC(log)(sum) : ON_ACC(reciprocal)(sum);
  FOR_OWN(i, written) {
    const ACC y = logarithmic ? X(i) - top - finish : ON_ACC(exp)(X(i) - top) * finish;
    out[i] = STORE(OUT)(zero_if_all_masked && top == masked ? 0 : y);
  }
}

KERNEL(GROUP)
norm_rows(long first_group, TENSOR(OUT, out), TENSOR(IN, in), long rows, long length, long centre,
          long epsilon, TENSOR(WIDE, scale), TENSOR(WIDE, bias), TENSOR(WIDE, means),
          TENSOR(WIDE, inverses)) {
  FIND_ROW;
  ACC mean;
  REDUCE_ROW(mean, ON_ACC(add), 0, centre ? X(i) : 0)
  mean = ON_ACC(divide)(mean, (ACC)length);
  ACC squares;
  REDUCE_ROW(squares, ON_ACC(add), 0, (X(i) - mean) * (X(i) - mean))
  const ACC variance = ON_ACC(divide)(squares, (ACC)length);
  const ACC inverse = ON_ACC(reciprocal)(ON_ACC(sqrt)(variance + ON_ACC(from_bits)(epsilon)));
  const bool reports = lane == 0 && written > 0;
  if (reports && means_start != ABSENT) means[means_start + row] = STORE(WIDE)(mean);
  if (reports && inverses_start != ABSENT) inverses[inverses_start + row] = STORE(WIDE)(inverse);
  FOR_OWN(i, written) {
    ACC y = (X(i) - mean) * inverse;
    if (scale_start != ABSENT) y = y * LOAD(WIDE)(scale[scale_start + i]);
    if (bias_start != ABSENT) y = y + LOAD(WIDE)(bias[bias_start + i]);
    out[i] = STORE(OUT)(y);
  }
}
