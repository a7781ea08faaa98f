// Elementwise programs on a GPU, where neighbouring items must read neighbouring elements.
#include "backends/gpu/kernels/program.cl"

#define DECLARE_INPUT_RUN(i, dtype) DECLARE_RUN(Run##i, dtype);
INPUTS(DECLARE_INPUT_RUN)
DECLARE_RUN(Run0, OUT);

// Along the columns, an operand repeats one element or is a whole number of aligned runs. An item
// takes one run.
KERNEL(GROUP) in_runs(PARAMETERS, ROW_PARAMETERS) {
  admit_next_kernel();
  await_previous_kernel();
  FIND_ROW;
#define LOAD_RUN(i, dtype)                                     \
  Run##i run##i;                                               \
  if (axes[1 + i] == 0) {                                      \
    for (int e = 0; e < RUN; ++e) run##i.at[e] = in##i[at[i]]; \
  } else {                                                     \
    run##i = ((GLOBAL const Run##i*)(in##i + at[i]))[part];    \
  }
  INPUTS(LOAD_RUN)
  Run0 result;
#define FROM_RUN(i, dtype) , run##i.at[e]
#pragma unroll
  for (int e = 0; e < RUN; ++e) result.at[e] = COMPUTE(global_id() * RUN + e, FROM_RUN);
  ((GLOBAL Run0*)(out + at[0]))[part] = result;
}

KERNEL(GROUP) strided(PARAMETERS, ROW_PARAMETERS) {
  admit_next_kernel();
  await_previous_kernel();
  FIND_ROW;
#define FROM_MEMORY(i, dtype) , in##i[at[i] + column * axes[1 + i]]
  for (long column = part; column < axes[0]; column += width) {
    out[at[0] + column * axes[1]] = COMPUTE(row * axes[0] + column, FROM_MEMORY);
  }
}
