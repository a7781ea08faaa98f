// What softmax and the norms share. They go from dtype IN to dtype OUT, with a team for each row.
// WIDE is the dtype of ACC. The steps are those of the CPU, in the same order.
#include "backends/gpu/kernels/partials.cl"

// A team past the last row repeats it, since every item must reach every barrier.
#define FIND_ROW                                               \
  DECLARE_CELLS;                                               \
  const int lane = local_id() % TEAM;                          \
  IN_LOCAL ACC* cells = all_cells + local_id() / TEAM;         \
  const long row = min(global_id() / TEAM, rows - 1);          \
  const long written = global_id() / TEAM < rows ? length : 0; \
  in += in_start + row * length;                               \
  out += out_start + row * length

#define X(i) LOAD(IN)(in[i])
