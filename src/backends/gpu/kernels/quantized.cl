// The product with weights of BITS bits. An item runs the chains of one block, for ROWS rows and
// four neighbouring columns. A group has BLOCKS blocks in flight, and then scales and adds their
// results in order. The dtypes are IN, OUT, SCALE and ZERO.

#define COLUMNS 16
#define BLOCKS (GROUP / (COLUMNS / 4))
#define OWN_SUMS ((ROWS * COLUMNS + GROUP - 1) / GROUP)
#define MASK ((1 << BITS) - 1)
#define RUN (32 / BITS)  // The terms in a word of weights.
DECLARE_RUN(Terms, IN);

// A small integer in the low bits of 2^23 is that much more than 2^23. This is quicker than a
// conversion.
#define TWO_TO_23 0x1p23f
#define RAISED(level) as_f32(0x4b000000u | (level))

ANYBF16_LANE f32 zero_point(TENSOR(ZERO, zeros), long strip, long blocks, long block, long lane) {
  if (zeros_start == ABSENT) return 1 << (BITS - 1);
#if PACKED_ZEROS
  const long line = strip * ((blocks * BITS + 7) / 8) + block * BITS / 8;
  return zeros[zeros_start + line * STRIP + lane] >> (int)(block * BITS % 8) & MASK;
#else
  return LOAD(ZERO)(zeros[zeros_start + (strip * blocks + block) * STRIP + lane]);
#endif
}

// A level less its zero point. An integer zero point can take 2^23 away with it exactly.
#if PACKED_ZEROS
#define WEIGHT(level, zero) (RAISED(level) - (TWO_TO_23 + (zero)))
#else
#define WEIGHT(level, zero) (RAISED(level) - TWO_TO_23 - (zero))
#endif

// A block has a whole number of times AHEAD words.
KERNEL(GROUP)
quantized(long first_group, TENSOR(OUT, out), TENSOR(IN, a), TENSOR(uint8, weights),
          TENSOR(SCALE, scales), TENSOR(ZERO, zeros), TENSOR(float32, bias), long m, long n,
          long blocks, long block_size) {
  LOCAL Four results[ROWS][BLOCKS][COLUMNS / 4];
  LOCAL Four factors[BLOCKS][COLUMNS / 4];
  admit_next_kernel();
  const long row_tiles = (m + ROWS - 1) / ROWS;
  const long first_column = quotient(group_id(), row_tiles) * COLUMNS;
  const long first_row = (group_id() - first_column / COLUMNS * row_tiles) * ROWS;
  const long strip = first_column / STRIP;
  const int quad = local_id() % (COLUMNS / 4);
  const int place = local_id() / (COLUMNS / 4);
  const int lane = first_column % STRIP + 4 * quad;
  const int block_words = (int)block_size / RUN;
  const long words = blocks * block_words;
  GLOBAL const Eight* levels =
      (GLOBAL const Eight*)(weights + weights_start) + (strip * words * STRIP + lane) / 4;
  GLOBAL const Terms* terms = (GLOBAL const Terms*)(a + a_start);
  await_previous_kernel();

  float totals[OWN_SUMS];
  EACH(s, OWN_SUMS) totals[s] = 0;
  for (long first = 0; first < blocks; first += BLOCKS) {
    const long block = first + place;
    Four zero, scale;
    Four chains[ROWS];
    EACH(e, 4) {
      const long own = min(block, blocks - 1);
      zero.at[e] = zero_point(zeros, zeros_start, strip, blocks, own, lane + e);
      scale.at[e] = LOAD(SCALE)(scales[scales_start + (strip * blocks + own) * STRIP + lane + e]);
      EACH(r, ROWS) chains[r].at[e] = 0;
    }
    for (int done = 0; block < blocks && done < block_words; done += AHEAD) {
      const long word = block * block_words + done;
      Eight fetched[AHEAD];  // A word of each of the four columns.
      EACH(j, AHEAD) fetched[j] = levels[(word + j) * (STRIP / 4)];
      EACH(j, AHEAD) {
        Terms x[ROWS];
        EACH(r, ROWS) x[r] = terms[min(first_row + r, m - 1) * words + word + j];
        EACH(i, RUN) EACH(e, 4) {
          const float weight = WEIGHT(fetched[j].pairs[e] >> (i * BITS) & MASK, zero.at[e]);
          EACH(r, ROWS) chains[r].at[e] = fma(LOAD(IN)(x[r].at[i]), weight, chains[r].at[e]);
        }
      }
    }
    synchronize();
    EACH(r, ROWS) results[r][place][quad] = chains[r];
    factors[place][quad] = scale;
    synchronize();
    EACH(s, OWN_SUMS) {
      const int r = (s * GROUP + local_id()) / COLUMNS;
      const int c = local_id() % COLUMNS;
      const int count = r < ROWS ? (int)min(blocks - first, (long)BLOCKS) : 0;
#pragma unroll 8
      for (int j = 0; j < count; ++j)
        totals[s] = fma(results[r][j][c / 4].at[c % 4], factors[j][c / 4].at[c % 4], totals[s]);
    }
  }
  EACH(s, OWN_SUMS) {
    const int r = (s * GROUP + local_id()) / COLUMNS;
    const long column = first_column + local_id() % COLUMNS;
    if (r >= ROWS || first_row + r >= m || column >= n) continue;
    const float total = bias_start == ABSENT ? totals[s] : totals[s] + bias[bias_start + column];
    out[out_start + (first_row + r) * n + column] = STORE(OUT)(total);
  }
}
