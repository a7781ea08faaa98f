// What the code that the host generates from an elementwise program may call.

#define ALWAYS_INLINE static inline __attribute__((always_inline))

// For the list EXTRAS, which program.cl describes.
#define EXTRA_PARAMETER(type, name) , type name
#define EXTRA_ARGUMENT(type, name) , name

ANYBF16_LANE u32 high_word(ulong x) { return (u32)(x >> 32); }

ANYBF16_LANE u32 random_word(long seed, long index) {
  return random_bits(high_word(seed), (u32)seed, high_word(index), (u32)index);
}

// With no need for f64 arithmetic. Keeps a NaN's bits, and subnormals on any device.
ANYBF16_LANE ulong f64_bits_of(f32 x) {
  return (ulong)bf16_to_f64_high(x) << 32 | as_u32(split_f32(x).fraction) << 29;
}

// Truncates, saturates and gives 0 for NaN. `beyond` is the first value that does not fit.
#define SATURATED(T, x, lowest, beyond, greatest) \
  ((x) >= (beyond) ? (T)(greatest) : (x) > (lowest) ? (T)(x) : (x) <= (lowest) ? (T)(lowest) : (T)0)

// One of the four operations on bf16.
#if NATIVE_CONVERSION
#define ARITHMETIC(name, a, b) store_bfloat16(name##f32(a, b))
#else
#define ARITHMETIC(name, a, b) high_half(name##bf16(a, b))
#endif

#if NATIVE_ARITHMETIC
#define fma_bf16_bits(a, b, c) with_canonical_nan(native_fma_bf16(a, b, c))
#else
#define fma_bf16_bits(a, b, c) \
  high_half(fma_bf16(load_bfloat16(a), load_bfloat16(b), load_bfloat16(c)))
#endif
