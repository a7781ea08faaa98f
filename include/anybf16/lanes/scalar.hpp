// The lane code on single values, for host C++ and for CUDA and SYCL device code. all.h describes
// the vocabulary. Compiler built-ins stand in for <cmath> and <bit>, which device code cannot
// always call.
#pragma once

#include <cstdint>

#include "anybf16/lanes/function_list.h"

#ifdef __CUDACC__
#define ANYBF16_HOST_DEVICE __host__ __device__
#else
#define ANYBF16_HOST_DEVICE
#endif

#ifndef ANYBF16_FLUSHES_DENORMALS
#define ANYBF16_FLUSHES_DENORMALS 0
#endif

// SYCL, like OpenCL, allows division and sqrt an error of a few ulp.
#ifndef ANYBF16_DIVIDES_INEXACTLY
#ifdef __SYCL_DEVICE_ONLY__
#define ANYBF16_DIVIDES_INEXACTLY 1
#else
#define ANYBF16_DIVIDES_INEXACTLY 0
#endif
#endif

#define ANYBF16_LANE ANYBF16_HOST_DEVICE inline
#define ANYBF16_LANE_CONSTEXPR ANYBF16_HOST_DEVICE constexpr
#define ANYBF16_LANE_LARGE ANYBF16_HOST_DEVICE inline

namespace anybf16::lanes {

using f32 = float;
using u32 = std::uint32_t;
using i32 = std::int32_t;
using mask = bool;

ANYBF16_LANE_CONSTEXPR f32 as_f32(u32 x) { return __builtin_bit_cast(f32, x); }
ANYBF16_LANE_CONSTEXPR u32 as_u32(f32 x) { return __builtin_bit_cast(u32, x); }
ANYBF16_LANE_CONSTEXPR u32 as_u32(i32 x) { return static_cast<u32>(x); }
ANYBF16_LANE_CONSTEXPR i32 as_i32(f32 x) { return __builtin_bit_cast(i32, x); }
ANYBF16_LANE_CONSTEXPR i32 as_i32(u32 x) { return static_cast<i32>(x); }
ANYBF16_LANE_CONSTEXPR f32 to_f32(i32 x) { return static_cast<f32>(x); }
ANYBF16_LANE_CONSTEXPR i32 to_i32(f32 x) { return static_cast<i32>(x); }

ANYBF16_LANE f32 fma(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
ANYBF16_LANE f32 sqrt(f32 x) { return __builtin_sqrtf(x); }
ANYBF16_LANE f32 rint(f32 x) { return __builtin_rintf(x); }
ANYBF16_LANE f32 trunc(f32 x) { return __builtin_truncf(x); }
ANYBF16_LANE f32 floor(f32 x) { return __builtin_floorf(x); }
ANYBF16_LANE f32 ceil(f32 x) { return __builtin_ceilf(x); }
ANYBF16_LANE_CONSTEXPR mask is_nan(f32 x) { return (as_u32(x) & 0x7fffffffu) > 0x7f800000u; }

ANYBF16_LANE_CONSTEXPR u32 min(u32 a, u32 b) { return a < b ? a : b; }
ANYBF16_LANE_CONSTEXPR i32 min(i32 a, i32 b) { return a < b ? a : b; }
ANYBF16_LANE_CONSTEXPR u32 max(u32 a, u32 b) { return a < b ? b : a; }
ANYBF16_LANE_CONSTEXPR i32 max(i32 a, i32 b) { return a < b ? b : a; }
ANYBF16_LANE_CONSTEXPR u32 mul_hi(u32 a, u32 b) {
  return static_cast<u32>(std::uint64_t{a} * b >> 32);
}

template <class Lane>
ANYBF16_LANE_CONSTEXPR Lane select(mask condition, Lane yes, Lane no) {
  return condition ? yes : no;
}
ANYBF16_LANE_CONSTEXPR bool any_lane(mask condition) { return condition; }

#include "anybf16/lanes/all.h"

}  // namespace anybf16::lanes

#undef ANYBF16_LANE
#undef ANYBF16_LANE_CONSTEXPR
#undef ANYBF16_LANE_LARGE
