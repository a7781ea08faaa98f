// Vectors of LANES floats: one float on a GPU, and a whole register on a CPU.

#if LANES == 1
typedef float Floats;
#define load_lanes(from) (*(from))
#define store_lanes(x, to) (*(to) = (x))
#else
typedef JOIN(float, LANES) Floats;
#define load_lanes(from) JOIN(vload, LANES)(0, from)
#define store_lanes(x, to) JOIN(vstore, LANES)(x, 0, to)
#endif
