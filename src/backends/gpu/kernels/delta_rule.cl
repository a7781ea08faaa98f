// Linear attention. An item takes WIDTH columns of one head's state through the steps in order.
#undef LANES
#define LANES WIDTH
#include "backends/gpu/kernels/vectors.cl"

KERNEL(GROUP)
delta_rule(long first_group, TENSOR(float32, out), TENSOR(float32, state), TENSOR(float32, queries),
           TENSOR(float32, keys), TENSOR(float32, values), TENSOR(float32, gates),
           TENSOR(float32, beta), long count, long steps, long heads, long rows, long columns,
           long queries_per_head, long gates_per_head, long first_step, long end_step) {
  if (global_id() >= count) return;
  const long column = global_id() * LANES % columns;
  const long head = global_id() * LANES / columns % heads;
  const long item = global_id() * LANES / columns / heads;
  state += state_start + (item * heads + head) * rows * columns + column;

  for (long step = first_step; step < end_step; ++step) {
    const long at = (item * steps + step) * heads + head;
    GLOBAL const f32* key = keys + keys_start + at * rows;
    GLOBAL const f32* gate = gates + gates_start + at * gates_per_head;
    Floats recalled = 0;
    for (long i = 0; i < rows; ++i) {
      const Floats cells = load_lanes(state + i * columns) * gate[gates_per_head == 1 ? 0 : i];
      store_lanes(cells, state + i * columns);
      recalled = fma(cells, (Floats)key[i], recalled);
    }
    Floats update = load_lanes(values + values_start + at * columns + column);
    if (beta_start != ABSENT) update = beta[beta_start + at] * (update - recalled);
    for (long i = 0; i < rows; ++i)
      store_lanes(fma((Floats)key[i], update, load_lanes(state + i * columns)),
                  state + i * columns);
    for (long q = at * queries_per_head; q < (at + 1) * queries_per_head; ++q) {
      Floats sum = 0;
      for (long i = 0; i < rows; ++i)
        sum = fma(load_lanes(state + i * columns), (Floats)queries[queries_start + q * rows + i],
                  sum);
      store_lanes(sum, out + out_start + q * columns + column);
    }
  }
  for (long i = 0; end_step == steps && i < rows; ++i) {
    for (long e = 0; e < LANES; ++e) state[i * columns + e] = canonical(state[i * columns + e]);
  }
}
