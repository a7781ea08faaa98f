// Gather and scatter of elements of type T. The operands are the values, the table and the indices.

#define PARAMETERS                                                                              \
  TENSOR(T, values), TENSOR(T, table), TENSOR(int64, indices), long index_stride, WORDS(steps), \
      long step_count, GLOBAL long *fault, WORDS(axes), long rank, long count

// Moves `*place` by the indices at `index`. `steps` holds an extent and a step for each.
ANYBF16_LANE bool displace(long* place, GLOBAL const long* index, long index_stride, WORDS(steps),
                           long step_count, GLOBAL long* fault) {
  for (int j = 0; j < step_count; ++j) {
    const long extent = steps[2 * j];
    const long i = index[j * index_stride];
    if (i < -extent || i >= extent) {
      report_fault(fault, FAULT_BAD_INDEX, i, extent);
      return false;
    }
    *place += (i < 0 ? i + extent : i) * steps[2 * j + 1];
  }
  return true;
}

KERNEL(GROUP) gather(PARAMETERS) {
  if (global_id() >= count) return;
  long at[OPERANDS] = {values_start, table_start, indices_start};
  advance(axes, rank, global_id(), at);
  const bool found = displace(&at[1], indices + at[2], index_stride, steps, step_count, fault);
  values[at[0]] = found ? table[at[1]] : 0;
}

// Positions can share a place only if they differ along axes that the indices alone move on. One
// item takes all `turns` such positions, in order.
KERNEL(GROUP) scatter(PARAMETERS, WORDS(turn_axes), long turn_rank, long turns) {
  if (global_id() >= count) return;
  long first[OPERANDS] = {values_start, table_start, indices_start};
  advance(axes, rank, global_id(), first);
  for (long turn = 0; turn < turns; ++turn) {
    long at[OPERANDS] = {first[0], first[1], first[2]};
    advance(turn_axes, turn_rank, turn, at);
    if (!displace(&at[1], indices + at[2], index_stride, steps, step_count, fault)) return;
#ifdef COMBINE
    table[at[1]] = STORE(T)(COMBINE(LOAD(T)(table[at[1]]), LOAD(T)(values[at[0]])));
#else
    table[at[1]] = values[at[0]];
#endif
  }
}
