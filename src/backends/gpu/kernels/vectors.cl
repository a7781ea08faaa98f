// Vectors of LANES floats: one float on a GPU, and a whole register on a CPU. Dtypes that define
// has_vectors can be widened into them.

#if LANES == 1
typedef float Floats;
typedef int Words;
#define to_floats(words) ((float)(words))
#define load_lanes(from) (*(from))
#define store_lanes(x, to) (*(to) = (x))
#define widen_bfloat16(from) load_bfloat16(*(from))
#else
typedef JOIN(float, LANES) Floats;
typedef JOIN(int, LANES) Words;
#define to_floats(words) JOIN(convert_float, LANES)(words)
#define load_lanes(from) JOIN(vload, LANES)(0, from)
#define store_lanes(x, to) JOIN(vstore, LANES)(x, 0, to)
#define widen_bfloat16(from) \
  JOIN(as_float, LANES)(JOIN(convert_uint, LANES)(load_lanes(from)) << 16)
#endif
#define widen_float32(from) load_lanes(from)
#define has_vectors_bfloat16 1
#define has_vectors_float32 1
#define has_vectors_float16 0
#define widen_float16(from) ((Floats)0)
