// Causal attention of some rows to the keys and values in their texts' pages, in three launches.
// primitive::KeyPages describes the pages. `size` is that of a head, and `eights` that over 8,
// rounded up. A group takes HEADS query heads that share their keys.
#include "backends/gpu/kernels/partials.cl"

#define PAGE CONTRACTION_BLOCK
#define PAGE_PARAMETERS                                                                         \
  TENSOR(bfloat16, keys), TENSOR(bfloat16, values), TENSOR(int64, table), TENSOR(int64, texts), \
      TENSOR(int64, positions), long table_width, long key_heads, long heads, long size,        \
      long eights

// Where a key head of the page for a block of `row`'s text starts, in Eights.
#define HEAD_IN_PAGE(row, block, head)                                                    \
  ((table[table_start + texts[texts_start + (row)] * table_width + (block)] * key_heads + \
    (head)) *                                                                             \
   eights * PAGE)

// [heads, rows, size], and contiguous along the last axis.
#define HEADS_TENSOR(name) TENSOR(bfloat16, name), long name##_head, long name##_row

// Element `i` of a head after the rotary embedding, with each product rounded.
ANYBF16_LANE ushort rotated(GLOBAL const ushort* x, int i, int size, ushort cosine, ushort sine) {
  const f32 turned =
      i < size / 2 ? -load_bfloat16(x[i + size / 2]) : load_bfloat16(x[i - size / 2]);
  return high_half(add_bf16(multiply_bf16(load_bfloat16(x[i]), load_bfloat16(cosine)),
                            multiply_bf16(turned, load_bfloat16(sine))));
}

// Rotates the queries into `ready`, which is [rows, heads, 8 * eights], and writes the new keys and
// values to their pages. An item takes one element. The padding gives products of -0, which leave
// every sum as it is.
KERNEL(GROUP)
append(long first_group, PAGE_PARAMETERS, TENSOR(float32, ready), HEADS_TENSOR(queries),
       HEADS_TENSOR(new_keys), HEADS_TENSOR(new_values), HEADS_TENSOR(cosines), HEADS_TENSOR(sines),
       long rows, long lines) {
  admit_next_kernel();
  const long line = quotient(global_id(), 8 * eights);
  const int i = (int)(global_id() - line * 8 * eights);
  const long row = quotient(line, lines);
  const long head = line - row * lines;
  await_previous_kernel();
  if (row >= rows) return;
#define LINE(name, head) (name + name##_start + (head) * name##_head + row * name##_row)
#define ROTATED(name, head)  \
  (cosines_start == ABSENT   \
       ? LINE(name, head)[i] \
       : rotated(LINE(name, head), i, (int)size, LINE(cosines, 0)[i], LINE(sines, 0)[i]))
  if (head < heads) {
    ready[ready_start + (row * heads + head) * 8 * eights + i] =
        load_bfloat16(i < size ? ROTATED(queries, head) : NEGATIVE_ZERO);
    return;
  }
  const long position = positions[positions_start + row];
  const int token = position % PAGE;
  const bool is_key = head < heads + key_heads;
  const long own = head - heads - (is_key ? 0 : key_heads);
  const long start = HEAD_IN_PAGE(row, position / PAGE, own);
  if (is_key) {
    keys[keys_start + (start + i / 8 * PAGE + token) * 8 + i % 8] =
        i < size ? ROTATED(new_keys, own) : 0;
  } else if (i < size) {
    values[values_start + (start + token / 8 * 8 * eights + i) * 8 + token % 8] =
        LINE(new_values, own)[i];
  }
}

// `scores` is [rows from `first_row` on, heads, blocks * PAGE]. Each line of it starts with the key
// that primitive::first_summed_key gives for `window` and `unit`.
#define SCORE_PARAMETERS \
  TENSOR(float32, scores), long first_row, long blocks, long window, long unit

// Each set of heads of a row has `parts` groups. Declares the `part` of this one, and the `length`
// keys from `first_key` on that it sums.
#define FIND_HEADS(parts)                                                                        \
  admit_next_kernel();                                                                           \
  const long set = quotient(group_id(), parts);                                                  \
  const long part = group_id() - set * (parts);                                                  \
  const long row = first_row + quotient(set * HEADS, heads);                                     \
  const long head = set * HEADS - (row - first_row) * heads;                                     \
  const long key_head = quotient(head * key_heads, heads);                                       \
  const long position = positions[positions_start + row];                                        \
  const long first_key = window > 0 ? quotient(max(position + 1 - window, 0l), unit) * unit : 0; \
  const long length = position + 1 - first_key;                                                  \
  const long line = blocks * PAGE;                                                               \
  scores += scores_start + set * HEADS * line

// A group takes one page, and an item one key at a time.
KERNEL(GROUP)
score(long first_group, PAGE_PARAMETERS, SCORE_PARAMETERS, TENSOR(float32, ready), long scale,
      long softcap) {
  FIND_HEADS(blocks);
  const long page = HEAD_IN_PAGE(row, min(first_key / PAGE + part, position / PAGE), key_head);
  await_previous_kernel();
  GLOBAL const Four* queries =
      (GLOBAL const Four*)(ready + ready_start) + (row * heads + head) * 2 * eights;
  for (int token = local_id(); token < min(length - part * PAGE, (long)PAGE); token += GROUP) {
    GLOBAL const Eight* key = (GLOBAL const Eight*)(keys + keys_start) + page + token;
    float totals[HEADS];
    EACH(h, HEADS) totals[h] = -0.0f;
    for (int first = 0; first < eights; first += CONTRACTION_BLOCK / 8) {
      const int end = min((int)eights, first + CONTRACTION_BLOCK / 8);
      float chains[HEADS];
      EACH(h, HEADS) chains[h] = 0;
      for (int i = first; i < end; i += KEYS_AHEAD) {
        Eight fetched[KEYS_AHEAD];
        EACH(j, KEYS_AHEAD) fetched[j] = key[min(i + j, end - 1) * PAGE];
        EACH(j, KEYS_AHEAD) EACH(side, 2) {
          if (i + j >= end) continue;
          const Four terms = half_of(fetched[j], side);
          EACH(h, HEADS)
          chains[h] = chained(queries[(h * eights + i + j) * 2 + side], terms, chains[h]);
        }
      }
      EACH(h, HEADS) totals[h] += chains[h];
    }
    const long own = part * PAGE + token;
    const float cap = from_bits_f32(softcap);
    EACH(h, HEADS) {
      float x = totals[h] * from_bits_f32(scale);
      if (cap > 0) x = tanh_f32(divide_f32(x, cap)) * cap;
      scores[h * line + own] = window > 0 && own < length - window ? -infinity() : x;
    }
  }
}

#define PAGES (GROUP / SLICE)

// Takes the softmax, and the weighted sums of SLICE elements of the values. An item runs the chain
// of one element over one page, and the group adds the results of its PAGES pages in order.
KERNEL(GROUP) weigh(long first_group, PAGE_PARAMETERS, SCORE_PARAMETERS, TENSOR(bfloat16, out)) {
  DECLARE_CELLS;
  LOCAL Four weights[HEADS][PAGES][PAGE / 4 + 1];
  LOCAL float results[HEADS][GROUP];
  LOCAL float tops[HEADS];
  LOCAL float inverses[HEADS];
  IN_LOCAL float* cells = all_cells;
  const int lane = local_id();
  FIND_HEADS((size + SLICE - 1) / SLICE);
  await_previous_kernel();
  for (int h = 0; h < HEADS; ++h) {
    float top, sum;
    FIND_TOP(top, scores[h * line + i])
    REDUCE_ROW(sum, PLUS, 0, exp_f32(scores[h * line + i] - top))
    if (lane == 0) {
      tops[h] = top;
      inverses[h] = reciprocal_f32(sum);
    }
  }

  const int place = lane / SLICE;
  const long element = part * SLICE + lane % SLICE;
  float totals[HEADS];
  EACH(h, HEADS) totals[h] = -0.0f;
  for (long first = 0; first < length; first += PAGES * PAGE) {
    const int count = (int)min(length - first, (long)(PAGES * PAGE));
    const int tokens = element < size ? min(count - place * PAGE, PAGE) : 0;
    GLOBAL const Eight* value = (GLOBAL const Eight*)(values + values_start) + element;
    if (tokens > 0) value += HEAD_IN_PAGE(row, (first_key + first) / PAGE + place, key_head);
    synchronize();
#pragma unroll 2
    for (int i = lane; i < (count + 7) / 8 * 8; i += GROUP) {
      EACH(h, HEADS) {
        const float x = scores[h * line + first + min(i, count - 1)];
        const float weight = tops[h] == -infinity() ? 0 : exp_f32(x - tops[h]) * inverses[h];
        weights[h][i / PAGE][i % PAGE / 4].at[i % 4] = i < count ? weight : -0.0f;
      }
    }
    synchronize();
    float chains[HEADS];
    EACH(h, HEADS) chains[h] = 0;
    for (int i = 0; 8 * i < tokens; i += VALUES_AHEAD) {
      Eight fetched[VALUES_AHEAD];
      EACH(j, VALUES_AHEAD) fetched[j] = value[min(i + j, (tokens - 1) / 8) * 8 * eights];
      EACH(j, VALUES_AHEAD) {
        const int left = tokens - 8 * (i + j);
        if (left <= 0) continue;
        // What lies after the last token may be anything.
        if (left < 8) {
          EACH(e, 4) fetched[j].pairs[e] &= 2 * e + 1 < left ? ~0u : 2 * e < left ? 0xffffu : 0u;
        }
        EACH(side, 2) {
          const Four terms = half_of(fetched[j], side);
          EACH(h, HEADS)
          chains[h] = chained(weights[h][place][2 * (i + j) + side], terms, chains[h]);
        }
      }
    }
    EACH(h, HEADS) results[h][lane] = chains[h];
    synchronize();
    for (int j = 0; place == 0 && j * PAGE < count; ++j) {
      EACH(h, HEADS) totals[h] += results[h][j * SLICE + lane];
    }
  }
  EACH(h, HEADS) {
    if (place == 0 && element < size)
      out[out_start + (row * heads + head + h) * size + element] = store_bfloat16(totals[h]);
  }
}
