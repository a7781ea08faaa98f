// What the products with weights of BITS bits share. The dtypes are LEFT, OUT, SCALE and ZERO.

#define PARAMETERS                                                                       \
  long first_group, TENSOR(OUT, out), TENSOR(LEFT, a), TENSOR(uint8, weights),           \
      TENSOR(SCALE, scales), TENSOR(ZERO, zeros), TENSOR(float32, bias), long m, long n, \
      long blocks, long block_size

#define MASK ((1 << BITS) - 1)
#define WORD_TERMS (32 / BITS)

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

// Level `i` of a word, less its zero point. An integer zero point can take 2^23 away with it
// exactly.
#if PACKED_ZEROS
#define WEIGHT(word, i, zero) (RAISED((word) >> (i) * BITS & MASK) - (TWO_TO_23 + (zero)))
#else
#define WEIGHT(word, i, zero) (RAISED((word) >> (i) * BITS & MASK) - TWO_TO_23 - (zero))
#endif

#define SCALE_OF(strip, block, lane) \
  LOAD(SCALE)(scales[scales_start + ((strip) * blocks + (block)) * STRIP + (lane)])

#define FINISH(total, row, column)        \
  out[out_start + (row) * n + (column)] = \
      STORE(OUT)(bias_start == ABSENT ? (total) : (total) + bias[bias_start + (column)])
