// Gather and scatter of elements of type T. The operands are the values, the table and the indices.

#define PARAMETERS                                                                       \
  long first_group, TENSOR(T, values), TENSOR(T, table), TENSOR(int64, indices),         \
      long index_stride, WORDS(steps), long step_count, GLOBAL long *fault, WORDS(axes), \
      long rank, long count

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

// Axis 0 is the columns. An item takes up to RUN neighbouring ones, and `width` items a row.
KERNEL(GROUP) gather(PARAMETERS, long width) {
  const long row = quotient(global_id(), width);
  if (row * axes[0] >= count) return;
  const long first = (global_id() - row * width) * RUN;
  const int columns = (int)min(axes[0] - first, (long)RUN);
  long at[OPERANDS] = {values_start, table_start, indices_start};
  advance(axes + AXIS_WORDS, rank - 1, row, at);
  advance(axes, 1, first, at);
  const long to_step = axes[1];
  const long from_step = axes[2];
  const long index_step = axes[3];
  if (to_step == 1 && from_step == 1 && index_step == 0) {
    const bool found = displace(&at[1], indices + at[2], index_stride, steps, step_count, fault);
    if (found) {
      FOR_RUN(e, columns) values[at[0] + e] = table[at[1] + e];
      return;
    }
  }
  for (int e = 0; e < columns; ++e, at[0] += to_step, at[1] += from_step, at[2] += index_step) {
    long place = at[1];
    const bool found = displace(&place, indices + at[2], index_stride, steps, step_count, fault);
    values[at[0]] = found ? table[place] : 0;
  }
}

// Positions can share a place only if they differ along axes that the indices alone move on. One
// item takes all such positions, in turn.
KERNEL(GROUP)
scatter(PARAMETERS, WORDS(turn_axes), long turn_rank, long first_turn, long end_turn) {
  if (global_id() >= count) return;
  long first[OPERANDS] = {values_start, table_start, indices_start};
  advance(axes, rank, global_id(), first);
  for (long turn = first_turn; turn < end_turn; ++turn) {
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
