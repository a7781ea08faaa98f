// What the two matrix products share. The dtypes are LEFT, RIGHT, OUT and, for the bias, WIDE. The
// layout is that of the batch, for the operands out, a, b and bias.

#define PARAMETERS                                                                                 \
  TENSOR(OUT, out), TENSOR(LEFT, a), TENSOR(RIGHT, b), TENSOR(WIDE, bias), WORDS(axes), long rank, \
      long m, long n, long k, long out_stride, long a_stride, long k_stride, long n_stride

#define FIND_MATRICES(index)                                     \
  long at[OPERANDS] = {out_start, a_start, b_start, bias_start}; \
  advance(axes, rank, index, at);                                \
  out += at[0];                                                  \
  a += at[1];                                                    \
  b += at[2]

#define FINISH(sum, row, column)                   \
  out[(row) * out_stride + (column)] = STORE(OUT)( \
      bias_start == ABSENT ? (sum) : ON_ACC(add)(sum, LOAD(WIDE)(bias[at[3] + (column)])))

// Vectors of LANES floats, for the dtypes that define has_vectors.
#if LANES == 1
typedef float Floats;
#define load_lanes(from) (*(from))
#define store_lanes(x, to) (*(to) = (x))
#define widen_bfloat16(from) load_bfloat16(*(from))
#else
typedef JOIN(float, LANES) Floats;
#define load_lanes(from) JOIN(vload, LANES)(0, from)
#define store_lanes(x, to) JOIN(vstore, LANES)(x, 0, to)
#define widen_bfloat16(from) \
  JOIN(as_float, LANES)(JOIN(convert_uint, LANES)(load_lanes(from)) << 16)
#endif
#define widen_float32(from) load_lanes(from)
#define has_vectors_bfloat16 1
#define has_vectors_float32 1
#define has_vectors_float16 0
#define widen_float16(from) ((Floats)0)
