// What the matrix products share. The dtypes are LEFT, RIGHT, OUT and, for the bias, WIDE. The
// layout is that of the batch, for the operands out, a, b and bias.

#define PARAMETERS                                                                           \
  long first_group, TENSOR(OUT, out), TENSOR(LEFT, a), TENSOR(RIGHT, b), TENSOR(WIDE, bias), \
      WORDS(axes), long rank, long m, long n, long k, long out_stride, long a_stride,        \
      long k_stride, long n_stride

#define FIND_MATRICES(index)                                     \
  long at[OPERANDS] = {out_start, a_start, b_start, bias_start}; \
  advance(axes, rank, index, at);                                \
  out += at[0];                                                  \
  a += at[1];                                                    \
  b += at[2]

#define WITH_BIAS(sum, column) \
  (bias_start == ABSENT ? (sum) : ON_ACC(add)(sum, LOAD(WIDE)(bias[at[3] + (column)])))

#define FINISH(sum, row, column) \
  out[(row) * out_stride + (column)] = STORE(OUT)(WITH_BIAS(sum, column))
