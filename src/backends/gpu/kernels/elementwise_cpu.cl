// Elementwise programs on a CPU, where an item's own loops must become vector code.
#include "backends/gpu/kernels/program.cl"

// An item takes up to RUN neighbouring columns.
KERNEL(GROUP) in_loops(PARAMETERS, ROW_PARAMETERS) {
  FIND_ROW;
  const long first = part * RUN;
  const int count = (int)min(axes[0] - first, (long)RUN);
  const long index = row * axes[0] + first;
  out += at[0] + first * axes[1];
  bool dense = axes[1] == 1;
#define FIND(i, dtype)              \
  const long step##i = axes[1 + i]; \
  in##i += at[i] + first * step##i; \
  dense &= step##i == 1;
  INPUTS(FIND)
#if ONLY_LOOKS_UP
  // Without gathers, loads are the limit, so one of them fetches two indices. `volatile` keeps the
  // compiler from collecting the results in a vector, lane by lane.
  if (dense && count == RUN) {
    typedef uint ALIGNED(2) Pair;
    volatile GLOBAL ushort* results = out;
#define FROM_PAIR(i, dtype) , (ushort)pair
#pragma unroll 8
    for (long e = 0; e < RUN; e += 2) {
      uint pair = *(GLOBAL const Pair*)(in1 + e);
      results[e] = COMPUTE(index, FROM_PAIR);
      pair >>= 16;
      results[e + 1] = COMPUTE(index, FROM_PAIR);
    }
    return;
  }
#endif
  if (dense) {
#define FROM_MEMORY(i, dtype) , in##i[e]
    VECTOR_LOOP(e, count) out[e] = COMPUTE(index + e, FROM_MEMORY);
    return;
  }

  // Other strides go through arrays of this item's own.
#define STAGE(i, dtype)                                                 \
  STORED(dtype) staged##i[RUN];                                         \
  if (step##i == 0) {                                                   \
    for (int e = 0; e < count; ++e) staged##i[e] = in##i[0];            \
  } else {                                                              \
    for (long e = 0; e < count; ++e) staged##i[e] = in##i[e * step##i]; \
  }
  INPUTS(STAGE)
  STORED(OUT) results[RUN];
#define FROM_STAGE(i, dtype) , staged##i[e]
  VECTOR_LOOP(e, count) results[e] = COMPUTE(index + e, FROM_STAGE);
  const long step = axes[1];
  for (long e = 0; e < count; ++e) out[e * step] = results[e];
}
