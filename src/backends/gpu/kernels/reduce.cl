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
// done. The order is fixed, so one item adds all of a line. With WHOLE_GROUPS, the others of its
// group move the terms for it.
KERNEL(GROUP)
scan(long first_group, TENSOR(OUT, values), long count, long length, long inner, long begin,
     long end) {
  const long line = WHOLE_GROUPS ? group_id() : global_id();
  if (line >= count) return;
  values += values_start + line / inner * length * inner + line % inner;
  ACC total = begin > 0 ? LOAD(OUT)(values[(begin - 1) * inner]) : 0;
#define WITH_TERM(term, i) (total = first + (i) > 0 ? COMBINE(total, term) : (term))
#if WHOLE_GROUPS
  LOCAL ACC staged[TERMS_EACH * GROUP];
  for (long first = begin; first < end; first += TERMS_EACH * GROUP) {
    const int terms = (int)min(end - first, (long)(TERMS_EACH * GROUP));
#define EACH_OWN(i) _Pragma("unroll 8") for (int i = local_id(); i < terms; i += GROUP)
    EACH_OWN(i) staged[i] = LOAD(OUT)(values[(first + i) * inner]);
    synchronize();
    if (local_id() == 0) {
#pragma unroll 16
      for (int i = 0; i < terms; ++i) staged[i] = WITH_TERM(staged[i], i);
    }
    synchronize();
    EACH_OWN(i) values[(first + i) * inner] = STORE(OUT)(staged[i]);
  }
#else
  // A few loads come before their stores, so that they are in flight together.
  for (long first = begin; first < end; first += TERMS_EACH) {
    ACC terms[TERMS_EACH];
    EACH(i, TERMS_EACH) terms[i] = LOAD(OUT)(values[min(first + i, end - 1) * inner]);
    EACH(i, TERMS_EACH) {
      if (first + i >= end) continue;
      WITH_TERM(terms[i], i);
      values[(first + i) * inner] = STORE(OUT)(total);
    }
  }
#endif
}

#endif
