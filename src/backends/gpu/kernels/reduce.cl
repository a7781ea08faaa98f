// Reductions and scans by COMBINE, from dtype IN to its accumulator's dtype OUT.
#include "backends/gpu/kernels/partials.cl"

#ifdef CONTIGUOUS

// A team for each run of each result. Run r of result p goes to out[r * count + p].
KERNEL(GROUP)
reduce_runs(long first_group, TENSOR(OUT, out), TENSOR(IN, in), WORDS(axes), long rank, long count,
            long length, long stride, long identity) {
  DECLARE_CELLS;
  // Neighbouring items read neighbouring elements, along the reduced axis or across it.
  const int lane = CONTIGUOUS ? local_id() % TEAM : local_id() / TEAMS;
  const int team = CONTIGUOUS ? local_id() / TEAM : local_id() % TEAMS;
  IN_LOCAL ACC* cells = all_cells + team;
  const long task = group_id() * TEAMS + team;
  const long begin = task / count * REDUCTION_BLOCK;
  long at[OPERANDS] = {0, in_start};
  advance(axes, rank, task % count, at);
  ACC result;
  REDUCE_RUN(result, COMBINE, ON_ACC(from_bits)(identity), begin,
             min(length, begin + REDUCTION_BLOCK),
             LOAD(IN)(in[at[1] + i * (CONTIGUOUS ? 1 : stride)]))
  if (lane == 0 && begin < length) out[out_start + task] = STORE(OUT)(result);
}

#else

// In place, along the middle axis of [count / inner, length, inner]. The sums before `begin` are
// done.
KERNEL(GROUP)
scan(long first_group, TENSOR(OUT, values), long count, long length, long inner, long begin,
     long end) {
  if (global_id() >= count) return;
  values += values_start + global_id() / inner * length * inner + global_id() % inner;
  const long last_done = max(begin - 1, 0l);
  ACC total = LOAD(OUT)(values[last_done * inner]);
  values[last_done * inner] = STORE(OUT)(total);
  for (long i = last_done + 1; i < end; ++i) {
    total = COMBINE(total, LOAD(OUT)(values[i * inner]));
    values[i * inner] = STORE(OUT)(total);
  }
}

#endif
