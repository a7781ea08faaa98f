// The best elements of each row of dtype IN. A group finds them one after another.

// Keys that order like the values, with both zeros alike.
#define key_i64(x) (x)
#define key_u64(x) ((long)((x) ^ 0x8000000000000000ul))
#define key_f32(x) (is_zero(x) ? 0l : (long)order_key(x))
#define key_f64(x) ((x) < 0 ? -(long)as_ulong(-(x)) : (long)as_ulong(fabs(x)))
#define GREATEST_KEY 0x7fffffffffffffffl

ANYBF16_LANE long key_of(ACC x, long largest, long nan_first) {
  if (x != x) return nan_first ? GREATEST_KEY : ~GREATEST_KEY;
  return largest ? ON_ACC(key)(x) : ~ON_ACC(key)(x);
}

// An index of -1 is no element, and comes last.
ANYBF16_LANE bool precedes(long key, long index, long other_key, long other_index) {
  if (index < 0 || other_index < 0) return index >= 0;
  return key > other_key || (key == other_key && index < other_index);
}

// Searches elements [begin, end) for places [first_place, end_place). `positions` has the earlier
// places, and the best element before `begin`.
KERNEL(GROUP)
top_k(long first_group, TENSOR(int64, positions), TENSOR(IN, in), long length, long k, long largest,
      long nan_first, long first_place, long end_place, long begin, long end) {
  LOCAL long keys[GROUP];
  LOCAL long indices[GROUP];
  const int lane = local_id();
  in += in_start + group_id() * length;
  positions += positions_start + group_id() * k;
#define KEY_AT(i) key_of(LOAD(IN)(in[i]), largest, nan_first)
  long last = first_place > 0 ? positions[first_place - 1] : -1;
  long last_key = last >= 0 ? KEY_AT(last) : 0;
  for (long place = first_place; place < end_place; ++place) {
    long best = begin > 0 && lane == 0 ? positions[place] : -1;
    long best_key = best >= 0 ? KEY_AT(best) : 0;
    for (long i = begin + lane; i < end; i += GROUP) {
      const long key = KEY_AT(i);
      const bool remains = place == 0 || precedes(last_key, last, key, i);
      if (remains && precedes(key, i, best_key, best)) {
        best_key = key;
        best = i;
      }
    }
    synchronize();
    keys[lane] = best_key;
    indices[lane] = best;
    synchronize();
    for (int j = lane == 0 ? 1 : GROUP; j < GROUP; ++j) {
      if (!precedes(keys[j], indices[j], keys[0], indices[0])) continue;
      keys[0] = keys[j];
      indices[0] = indices[j];
    }
    synchronize();
    last_key = keys[0];
    last = indices[0];
    if (lane == 0) positions[place] = last;
  }
}
