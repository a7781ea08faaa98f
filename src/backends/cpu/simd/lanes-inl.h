// The lane code on Highway vectors, compiled once per target. anybf16/lanes/all.h describes the
// vocabulary.
#if defined(ANYBF16_BACKENDS_CPU_LANES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_BACKENDS_CPU_LANES_INL_H
#undef ANYBF16_BACKENDS_CPU_LANES_INL_H
#else
#define ANYBF16_BACKENDS_CPU_LANES_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <concepts>
#include <cstdint>
#include <functional>

#include "anybf16/lanes/function_list.h"

// The back end clears the flush-to-zero state before it runs a kernel.
#ifndef ANYBF16_FLUSHES_DENORMALS
#define ANYBF16_FLUSHES_DENORMALS 0
#endif
#ifndef ANYBF16_DIVIDES_INEXACTLY
#define ANYBF16_DIVIDES_INEXACTLY 0
#endif

// The portable target's vectors are loops, and forcing those inline costs minutes of compile time.
#if HWY_TARGET == HWY_EMU128
#define ANYBF16_LANE inline
#else
#define ANYBF16_LANE HWY_INLINE
#endif
#define ANYBF16_LANE_CONSTEXPR ANYBF16_LANE
#define ANYBF16_LANE_LARGE inline HWY_NOINLINE

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE::lanes {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;

/// A vector that a scalar converts to, so that lane code can mix the two. The scalar must have
/// exactly the element type: that keeps overloads apart, and makes this dialect reject the silent
/// conversions that the other two would let through.
template <class T>
struct Lanes {
  hn::Vec<Tag<T>> raw;

  Lanes() = default;
  HWY_INLINE Lanes(hn::Vec<Tag<T>> vector) : raw(vector) {}
  template <std::same_as<T> Scalar>
  HWY_INLINE Lanes(Scalar value) : raw(hn::Set(Tag<T>(), value)) {}
};

using f32 = Lanes<float>;
using u32 = Lanes<std::uint32_t>;
using i32 = Lanes<std::int32_t>;

struct mask {
  hn::Mask<Tag<float>> raw;
};

template <class Mask>
HWY_INLINE mask to_mask(Mask condition) {
  return {hn::RebindMask(Tag<float>(), condition)};
}

HWY_INLINE mask operator!(mask a) { return {hn::Not(a.raw)}; }
HWY_INLINE mask operator&&(mask a, mask b) { return {hn::And(a.raw, b.raw)}; }
HWY_INLINE mask operator||(mask a, mask b) { return {hn::Or(a.raw, b.raw)}; }

// It only guards slow paths, and saying so moves their register spills out of the fast one.
HWY_INLINE bool any_lane(mask condition) {
  return HWY_UNLIKELY(!hn::AllFalse(Tag<float>(), condition.raw));
}

// Templates would not convert a scalar operand, and GCC drops the target attribute from friend
// functions, so macros spell the operators out for each type. != is not Highway's Ne, which is
// false for NaN on some targets.
#define ANYBF16_NUMBER_OPERATORS(Type)                                                 \
  HWY_INLINE Type operator+(Type a, Type b) { return hn::Add(a.raw, b.raw); }          \
  HWY_INLINE Type operator-(Type a, Type b) { return hn::Sub(a.raw, b.raw); }          \
  HWY_INLINE Type operator*(Type a, Type b) { return hn::Mul(a.raw, b.raw); }          \
  HWY_INLINE mask operator==(Type a, Type b) { return to_mask(hn::Eq(a.raw, b.raw)); } \
  HWY_INLINE mask operator!=(Type a, Type b) { return !(a == b); }                     \
  HWY_INLINE mask operator<(Type a, Type b) { return to_mask(hn::Lt(a.raw, b.raw)); }  \
  HWY_INLINE mask operator<=(Type a, Type b) { return to_mask(hn::Le(a.raw, b.raw)); } \
  HWY_INLINE mask operator>(Type a, Type b) { return b < a; }                          \
  HWY_INLINE mask operator>=(Type a, Type b) { return b <= a; }                        \
  HWY_INLINE Type select(mask condition, Type yes, Type no) {                          \
    const hn::DFromV<decltype(yes.raw)> tag;                                           \
    return hn::IfThenElse(hn::RebindMask(tag, condition.raw), yes.raw, no.raw);        \
  }

#define ANYBF16_INTEGER_OPERATORS(Type)                                                      \
  HWY_INLINE Type operator~(Type a) { return hn::Not(a.raw); }                               \
  HWY_INLINE Type operator&(Type a, Type b) { return hn::And(a.raw, b.raw); }                \
  HWY_INLINE Type operator|(Type a, Type b) { return hn::Or(a.raw, b.raw); }                 \
  HWY_INLINE Type operator^(Type a, Type b) { return hn::Xor(a.raw, b.raw); }                \
  HWY_INLINE Type operator<<(Type a, int count) { return hn::ShiftLeftSame(a.raw, count); }  \
  HWY_INLINE Type operator>>(Type a, int count) { return hn::ShiftRightSame(a.raw, count); } \
  HWY_INLINE Type min(Type a, Type b) { return hn::Min(a.raw, b.raw); }                      \
  HWY_INLINE Type max(Type a, Type b) { return hn::Max(a.raw, b.raw); }

ANYBF16_NUMBER_OPERATORS(f32)
ANYBF16_NUMBER_OPERATORS(u32)
ANYBF16_NUMBER_OPERATORS(i32)
ANYBF16_INTEGER_OPERATORS(u32)
ANYBF16_INTEGER_OPERATORS(i32)
#undef ANYBF16_NUMBER_OPERATORS
#undef ANYBF16_INTEGER_OPERATORS

HWY_INLINE f32 operator-(f32 a) { return hn::Neg(a.raw); }
HWY_INLINE i32 operator-(i32 a) { return hn::Neg(a.raw); }
HWY_INLINE u32 operator<<(u32 a, u32 counts) { return hn::Shl(a.raw, counts.raw); }
HWY_INLINE u32 operator>>(u32 a, u32 counts) { return hn::Shr(a.raw, counts.raw); }
HWY_INLINE u32 mul_hi(u32 a, u32 b) { return hn::MulHigh(a.raw, b.raw); }

HWY_INLINE f32 as_f32(u32 x) { return hn::BitCast(Tag<float>(), x.raw); }
HWY_INLINE u32 as_u32(f32 x) { return hn::BitCast(Tag<std::uint32_t>(), x.raw); }
HWY_INLINE u32 as_u32(i32 x) { return hn::BitCast(Tag<std::uint32_t>(), x.raw); }
HWY_INLINE i32 as_i32(f32 x) { return hn::BitCast(Tag<std::int32_t>(), x.raw); }
HWY_INLINE i32 as_i32(u32 x) { return hn::BitCast(Tag<std::int32_t>(), x.raw); }
HWY_INLINE f32 to_f32(i32 x) { return hn::ConvertTo(Tag<float>(), x.raw); }
HWY_INLINE i32 to_i32(f32 x) { return hn::ConvertInRangeTo(Tag<std::int32_t>(), x.raw); }
HWY_INLINE mask is_nan(f32 x) { return {hn::IsNaN(x.raw)}; }

#if HWY_TARGET == HWY_EMU128

// On the portable target Highway leaves MulAdd unfused, makes x / 0 zero and rounds through
// integers. So these go to the language and the C library, one lane at a time.
template <class Function, class... Operands>
f32 each_lane(Function function, Operands... operands) {
  f32 result;
  for (std::size_t i = 0; i < hn::MaxLanes(Tag<float>()); ++i) {
    result.raw.raw[i] = function(operands.raw.raw[i]...);
  }
  return result;
}

inline f32 operator/(f32 a, f32 b) { return each_lane(std::divides<>(), a, b); }
inline f32 fma(f32 a, f32 b, f32 c) { return each_lane(std::fmaf, a, b, c); }
inline f32 sqrt(f32 x) { return each_lane(::sqrtf, x); }
inline f32 rint(f32 x) { return each_lane(::rintf, x); }
inline f32 trunc(f32 x) { return each_lane(::truncf, x); }
inline f32 floor(f32 x) { return each_lane(::floorf, x); }
inline f32 ceil(f32 x) { return each_lane(::ceilf, x); }

#else

static_assert(HWY_NATIVE_FMA, "lane code needs a fused MulAdd; disable this Highway target");
HWY_INLINE f32 operator/(f32 a, f32 b) { return hn::Div(a.raw, b.raw); }
HWY_INLINE f32 fma(f32 a, f32 b, f32 c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
HWY_INLINE f32 sqrt(f32 x) { return hn::Sqrt(x.raw); }
HWY_INLINE f32 rint(f32 x) { return hn::Round(x.raw); }
HWY_INLINE f32 trunc(f32 x) { return hn::Trunc(x.raw); }
HWY_INLINE f32 floor(f32 x) { return hn::Floor(x.raw); }
HWY_INLINE f32 ceil(f32 x) { return hn::Ceil(x.raw); }

#endif

#include "anybf16/lanes/all.h"

}  // namespace anybf16::cpu::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#undef ANYBF16_LANE
#undef ANYBF16_LANE_CONSTEXPR
#undef ANYBF16_LANE_LARGE

#endif
