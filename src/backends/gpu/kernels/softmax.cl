#include "backends/gpu/kernels/rows.cl"

KERNEL(GROUP)
softmax(long first_group, TENSOR(OUT, out), TENSOR(IN, in), long rows, long length,
        long logarithmic, long zero_if_all_masked) {
  FIND_ROW;
  const ACC masked = -infinity();
  ACC top;
  FIND_TOP(top, X(i))
  ACC sum;
  REDUCE_ROW(sum, PLUS, 0, ON_ACC(exp)(X(i) - top))
  const ACC finish = logarithmic ? ON_ACC(log)(sum) : ON_ACC(reciprocal)(sum);
  FOR_OWN(i, written) {
    const ACC y = logarithmic ? X(i) - top - finish : ON_ACC(exp)(X(i) - top) * finish;
    out[i] = STORE(OUT)(zero_if_all_masked && top == masked ? 0 : y);
  }
}
