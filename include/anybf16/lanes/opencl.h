// The lane code in OpenCL C 1.2, one value per work-item. all.h describes the vocabulary.
#ifndef ANYBF16_LANES_OPENCL_H
#define ANYBF16_LANES_OPENCL_H

#include "anybf16/lanes/function_list.h"

#ifdef __FAST_RELAXED_MATH__
#error "-cl-fast-relaxed-math reorders the exact sums that anybf16 relies on; build without it"
#endif

// OpenCL promises neither subnormals nor correctly rounded division, so the defaults assume the
// worst. Defining either as 0 for a device that does better changes the speed and not the bits.
#ifndef ANYBF16_FLUSHES_DENORMALS
#define ANYBF16_FLUSHES_DENORMALS 1
#endif
#ifndef ANYBF16_DIVIDES_INEXACTLY
#define ANYBF16_DIVIDES_INEXACTLY 1
#endif

#define ANYBF16_LANE static inline
#define ANYBF16_LANE_CONSTEXPR static inline
#define ANYBF16_LANE_LARGE static inline

typedef float f32;
typedef uint u32;
typedef int i32;
typedef bool mask;

// OpenCL C has no overloading, so the generic part of the vocabulary is macros. The rest is built
// in.
#define as_f32(x) as_float(x)
#define as_u32(x) as_uint(x)
#define as_i32(x) as_int(x)

ANYBF16_LANE f32 to_f32(i32 x) { return (f32)x; }
ANYBF16_LANE i32 to_i32(f32 x) { return (i32)x; }
ANYBF16_LANE mask is_nan(f32 x) { return (as_u32(x) & 0x7fffffffu) > 0x7f800000u; }
ANYBF16_LANE bool any_lane(mask condition) { return condition; }

// The built-in select takes its condition last. The kernel that includes this file gets it back.
#pragma push_macro("select")
#undef select
#define select(condition, yes, no) ((condition) ? (yes) : (no))
#include "anybf16/lanes/all.h"
#pragma pop_macro("select")

#endif  // ANYBF16_LANES_OPENCL_H
