// What the kernels need of their language, in CUDA as NVRTC compiles it. It has no headers.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

// Unless it is told how few groups on a multiprocessor are enough, the assembler spills registers
// to fit more. Two larger groups would leave a product too few registers.
#define KERNEL(group_size) \
  extern "C" __global__ void __launch_bounds__(group_size, GROUP <= 128 ? 2 : 1)
#define GLOBAL
#define LOCAL __shared__
#define IN_LOCAL
#define ALIGNED(bytes) __align__(bytes)
#define local_id() ((int)threadIdx.x)
#define group_in_launch() ((long)blockIdx.x)
#define synchronize() __syncthreads()

// In a graph, a kernel may start while the one before it still runs: see Launch::overlap.
#if __CUDA_ARCH__ >= 900
#define admit_next_kernel() asm volatile("griddepcontrol.launch_dependents;")
#define await_previous_kernel() asm volatile("griddepcontrol.wait;" ::: "memory")
#else
#define admit_next_kernel()
#define await_previous_kernel()
#endif

#define M_SQRT1_2 0x1.6a09e667f3bcdp-1
#define M_2_SQRTPI 0x1.20dd750429b6dp+0
#define as_double(x) __longlong_as_double((long long)(x))
#define as_ulong(x) ((ulong)__double_as_longlong(x))

// The lane code's vocabulary.
#define ANYBF16_LANE static inline
#define ANYBF16_LANE_CONSTEXPR static inline
#define ANYBF16_LANE_LARGE static inline

typedef float f32;
typedef uint u32;
typedef int i32;
typedef bool mask;

ANYBF16_LANE f32 as_f32(u32 x) { return __uint_as_float(x); }
ANYBF16_LANE u32 as_u32(f32 x) { return __float_as_uint(x); }
ANYBF16_LANE u32 as_u32(i32 x) { return (u32)x; }
ANYBF16_LANE i32 as_i32(f32 x) { return __float_as_int(x); }
ANYBF16_LANE i32 as_i32(u32 x) { return (i32)x; }
ANYBF16_LANE f32 to_f32(i32 x) { return (f32)x; }
ANYBF16_LANE i32 to_i32(f32 x) { return (i32)x; }
ANYBF16_LANE u32 mul_hi(u32 a, u32 b) { return __umulhi(a, b); }
ANYBF16_LANE mask is_nan(f32 x) { return (as_u32(x) & 0x7fffffffu) > 0x7f800000u; }
ANYBF16_LANE bool any_lane(mask condition) { return condition; }

#define select(condition, yes, no) ((condition) ? (yes) : (no))
#include "anybf16/lanes/all.h"
#undef select

#if NATIVE_CONVERSION
ANYBF16_LANE ushort native_to_bf16(f32 x) {
  ushort result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result) : "f"(x));
  return result;
}
#endif

#if NATIVE_ARITHMETIC
ANYBF16_LANE ushort native_fma_bf16(ushort a, ushort b, ushort c) {
  ushort result;
  asm("fma.rn.bf16 %0, %1, %2, %3;" : "=h"(result) : "h"(a), "h"(b), "h"(c));
  return result;
}
#endif
