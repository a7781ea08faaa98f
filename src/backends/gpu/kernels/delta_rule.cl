// Linear attention. An item takes one column of one head's state through the whole sequence.

KERNEL(GROUP)
delta_rule(TENSOR(float32, out), TENSOR(float32, state), TENSOR(float32, queries),
           TENSOR(float32, keys), TENSOR(float32, values), TENSOR(float32, gates),
           TENSOR(float32, beta), long count, long steps, long heads, long rows, long columns,
           long queries_per_head, long gates_per_head) {
  if (global_id() >= count) return;
  const long column = global_id() % columns;
  const long head = global_id() / columns % heads;
  const long item = global_id() / columns / heads;
  state += state_start + (item * heads + head) * rows * columns + column;

  for (long step = 0; step < steps; ++step) {
    const long at = (item * steps + step) * heads + head;
    GLOBAL const f32* key = keys + keys_start + at * rows;
    f32 recalled = 0;
    for (long i = 0; i < rows; ++i) {
      state[i * columns] *=
          gates[gates_start + at * gates_per_head + (gates_per_head == 1 ? 0 : i)];
      recalled = fma(state[i * columns], key[i], recalled);
    }
    f32 update = values[values_start + at * columns + column];
    if (beta_start != ABSENT) update = beta[beta_start + at] * (update - recalled);
    for (long i = 0; i < rows; ++i)
      state[i * columns] = canonical(fma(key[i], update, state[i * columns]));
    for (long q = at * queries_per_head; q < (at + 1) * queries_per_head; ++q) {
      f32 sum = 0;
      for (long i = 0; i < rows; ++i)
        sum = fma(state[i * columns], queries[queries_start + q * rows + i], sum);
      out[out_start + q * columns + column] = sum;
    }
  }
}
