// Runs a generated function, `compute`, on every element. The host also defines:
//   OUT            The result's dtype.
//   INPUTS(X)      X(i, dtype) for each input, with i from 1 to OPERANDS - 1.
//   CONSTANTS(X)   X(i) for each constant. They are arguments, so a new value compiles nothing.

#define INPUT_PARAMETER(i, dtype) , TENSOR(dtype, in##i)
#define CONSTANT_PARAMETER(i) , long constant##i
#define CONSTANT_ARGUMENT(i) , constant##i
#define PARAMETERS TENSOR(OUT, out) INPUTS(INPUT_PARAMETER) CONSTANTS(CONSTANT_PARAMETER), GLOBAL long* fault

#define DECLARE_INPUT_RUN(i, dtype) DECLARE_RUN(Run##i, dtype);
INPUTS(DECLARE_INPUT_RUN)
DECLARE_RUN(Run0, OUT);

// Every operand is a whole number of aligned runs, or is one element if its bit in `repeats` is set.
KERNEL(GROUP) flat(PARAMETERS, long runs, long repeats) {
  const long run = global_id();
  if (run >= runs) return;
#define LOAD_RUN(i, dtype)                                                      \
  Run##i run##i;                                                                \
  if ((repeats >> i & 1) != 0) {                                                \
    for (int e = 0; e < RUN; ++e) run##i.at[e] = in##i[in##i##_start];          \
  } else {                                                                      \
    run##i = ((GLOBAL const Run##i*)(in##i + in##i##_start))[run];              \
  }
  INPUTS(LOAD_RUN)
  Run0 result;
#define FROM_RUN(i, dtype) , run##i.at[e]
#pragma unroll
  for (int e = 0; e < RUN; ++e) {
    result.at[e] = compute(fault, run * RUN + e INPUTS(FROM_RUN) CONSTANTS(CONSTANT_ARGUMENT));
  }
  ((GLOBAL Run0*)(out + out_start))[run] = result;
}

// A row is shared by `width` items. Neighbouring items take neighbouring columns, and each finds
// its row once for several of them.
KERNEL(GROUP) strided(PARAMETERS, WORDS(axes), long rank, long rows, long width) {
  const long row = global_id() / width;
  if (row >= rows) return;
#define START(i, dtype) , in##i##_start
  long at[OPERANDS] = {out_start INPUTS(START)};
  advance(axes + AXIS_WORDS, rank - 1, row, at);
#define FROM_MEMORY(i, dtype) , in##i[at[i] + column * axes[1 + i]]
  for (long column = global_id() - row * width; column < axes[0]; column += width) {
    out[at[0] + column * axes[1]] =
        compute(fault, row * axes[0] + column INPUTS(FROM_MEMORY) CONSTANTS(CONSTANT_ARGUMENT));
  }
}
