// What the kernels need of their language, in OpenCL C 1.2.
#pragma OPENCL FP_CONTRACT OFF

#if LANES > 1
// On a CPU the kernels make their own vectors. The hint keeps its compiler from making vectors of
// items as well, and from splitting those of 512 bits.
#define HINT __attribute__((vec_type_hint(float16), min_vector_width(32 * LANES)))
#else
#define HINT
#endif
#define KERNEL(group_size) kernel HINT __attribute__((reqd_work_group_size(group_size, 1, 1))) void
#define VECTORIZE _Pragma("clang loop vectorize(assume_safety) vectorize_width(2 * LANES)")
#define VECTOR_LOOP(i, count) VECTORIZE for (int i = 0; i < (count); ++i)
#define GLOBAL global
#define LOCAL local
#define IN_LOCAL local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define local_id() ((int)get_local_id(0))
#define group_in_launch() ((long)get_group_id(0))
#define synchronize() barrier(CLK_LOCAL_MEM_FENCE)
#define admit_next_kernel()
#define await_previous_kernel()

#ifndef ANYBF16_NO_F64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#if SOFTWARE_FMA && defined(__clang__)
// The fma of libclc, which Mesa uses, gives -0 for 0 * -0 + 0. With a zero factor the product is
// exact, so nothing needs fusing.
#define DEFINE_FMA(T)                                                       \
  static inline __attribute__((overloadable)) T mended_fma(T a, T b, T c) { \
    return a == 0 || b == 0 ? a * b + c : fma(a, b, c);                     \
  }
DEFINE_FMA(float)
DEFINE_FMA(float4)
DEFINE_FMA(float8)
DEFINE_FMA(float16)
#ifndef ANYBF16_NO_F64
DEFINE_FMA(double)
#endif
#undef fma
#define fma mended_fma
#endif

#include "anybf16/lanes/opencl.h"
#undef select

#if NATIVE_CONVERSION
#pragma OPENCL EXTENSION cl_intel_bfloat16_conversions : enable
#define native_to_bf16(x) intel_convert_bfloat16_as_ushort(x)
#endif
