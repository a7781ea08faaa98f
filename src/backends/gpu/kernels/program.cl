// What the elementwise kernels share. They run a generated function, `compute`, on every element.
// The host also defines:
//   OUT          The result's dtype.
//   INPUTS(X)    X(i, dtype) for each input, with i from 1 to OPERANDS - 1.
//   EXTRAS(X)    X(type, name) for each constant and table, so that a new value compiles nothing.

#define INPUT_PARAMETER(i, dtype) , TENSOR(dtype, in##i)
#define PARAMETERS                                                                    \
  long first_group, TENSOR(OUT, out) INPUTS(INPUT_PARAMETER) EXTRAS(EXTRA_PARAMETER), \
      GLOBAL long *fault

// `ELEMENT(i, dtype)` gives a comma and then the element of input i.
#define COMPUTE(index, ELEMENT) compute(fault, index INPUTS(ELEMENT) EXTRAS(EXTRA_ARGUMENT))

// Axis 0 is the columns, and `width` items share a row. Declares `row`, this item's `part` of it,
// and where it starts in each operand.
#define ROW_PARAMETERS WORDS(axes), long rank, long rows, long width
#define START(i, dtype) , in##i##_start
#define FIND_ROW                                 \
  const long row = quotient(global_id(), width); \
  if (row >= rows) return;                       \
  const long part = global_id() - row * width;   \
  long at[OPERANDS] = {out_start INPUTS(START)}; \
  advance(axes + AXIS_WORDS, rank - 1, row, at)
