// The lane code on bundles of several vectors, compiled once per target.
//
// The f32 functions are chains of a hundred steps or more, each of which waits for the one before.
// A processor cannot look far enough ahead to overlap two such chains. With a bundle, each step is
// taken on all its vectors before the next, and they overlap by construction.
#if defined(ANYBF16_BUNDLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_BUNDLES_INL_H
#undef ANYBF16_BUNDLES_INL_H
#else
#define ANYBF16_BUNDLES_INL_H
#endif

#include "backends/cpu/simd/lanes-inl.h"

// As in lanes-inl.h.
#if HWY_TARGET == HWY_EMU128
#define ANYBF16_LANE inline
#else
#define ANYBF16_LANE HWY_INLINE
#endif
#define ANYBF16_LANE_CONSTEXPR ANYBF16_LANE
#define ANYBF16_LANE_LARGE inline HWY_NOINLINE

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE::bundles {

inline constexpr int bundle_vectors = HWY_TARGET == HWY_EMU128 ? 1 : 4;

/// The bundle of `expression`, in which `V` is the index of a vector.
#define ANYBF16_EACH(Result, expression)                                                 \
  Result result;                                                                         \
  HWY_UNROLL(4) for (int V = 0; V < bundle_vectors; ++V) result.parts[V] = (expression); \
  return result;

template <class T>
struct Bundle {
  lanes::Lanes<T> parts[bundle_vectors];

  Bundle() = default;
  template <std::same_as<T> Scalar>
  HWY_INLINE Bundle(Scalar value) {
    HWY_UNROLL(4) for (auto& part : parts) part = value;
  }
};

using f32 = Bundle<float>;
using u32 = Bundle<std::uint32_t>;
using i32 = Bundle<std::int32_t>;

struct mask {
  lanes::mask parts[bundle_vectors];
};

// Each function of the vocabulary is the one of the same name on single vectors.
#define ANYBF16_UNARY(Result, name, A) \
  HWY_INLINE Result name(A a) { ANYBF16_EACH(Result, lanes::name(a.parts[V])) }
#define ANYBF16_BINARY(Result, name, A) \
  HWY_INLINE Result name(A a, A b) { ANYBF16_EACH(Result, lanes::name(a.parts[V], b.parts[V])) }
#define ANYBF16_TERNARY(Result, name, A)                                  \
  HWY_INLINE Result name(A a, Result b, Result c) {                       \
    ANYBF16_EACH(Result, lanes::name(a.parts[V], b.parts[V], c.parts[V])) \
  }
#define ANYBF16_SHIFT(Type, name) \
  HWY_INLINE Type name(Type a, int count) { ANYBF16_EACH(Type, lanes::name(a.parts[V], count)) }

// clang-format off
#define ANYBF16_NUMBER(Type)                                                        \
  ANYBF16_BINARY(Type, operator+, Type)  ANYBF16_BINARY(Type, operator-, Type)      \
  ANYBF16_BINARY(Type, operator*, Type)  ANYBF16_TERNARY(Type, select, mask)        \
  ANYBF16_BINARY(mask, operator==, Type) ANYBF16_BINARY(mask, operator!=, Type)     \
  ANYBF16_BINARY(mask, operator<, Type)  ANYBF16_BINARY(mask, operator<=, Type)     \
  ANYBF16_BINARY(mask, operator>, Type)  ANYBF16_BINARY(mask, operator>=, Type)
#define ANYBF16_INTEGER(Type)                                                       \
  ANYBF16_NUMBER(Type)                   ANYBF16_UNARY(Type, operator~, Type)       \
  ANYBF16_BINARY(Type, operator&, Type)  ANYBF16_BINARY(Type, operator|, Type)      \
  ANYBF16_BINARY(Type, operator^, Type)                                             \
  ANYBF16_SHIFT(Type, operator<<)        ANYBF16_SHIFT(Type, operator>>)            \
  ANYBF16_BINARY(Type, min, Type)        ANYBF16_BINARY(Type, max, Type)

ANYBF16_NUMBER(f32)                      ANYBF16_INTEGER(u32)   ANYBF16_INTEGER(i32)
ANYBF16_UNARY(mask, operator!, mask)     ANYBF16_UNARY(mask, is_nan, f32)
ANYBF16_BINARY(mask, operator&&, mask)   ANYBF16_BINARY(mask, operator||, mask)
ANYBF16_UNARY(f32, operator-, f32)       ANYBF16_UNARY(i32, operator-, i32)
ANYBF16_BINARY(u32, operator<<, u32)     ANYBF16_BINARY(u32, operator>>, u32)
ANYBF16_BINARY(u32, mul_hi, u32)         ANYBF16_BINARY(f32, operator/, f32)
ANYBF16_UNARY(f32, as_f32, u32)          ANYBF16_TERNARY(f32, fma, f32)
ANYBF16_UNARY(u32, as_u32, f32)          ANYBF16_UNARY(u32, as_u32, i32)
ANYBF16_UNARY(i32, as_i32, f32)          ANYBF16_UNARY(i32, as_i32, u32)
ANYBF16_UNARY(f32, to_f32, i32)          ANYBF16_UNARY(i32, to_i32, f32)
ANYBF16_UNARY(f32, sqrt, f32)            ANYBF16_UNARY(f32, rint, f32)
ANYBF16_UNARY(f32, trunc, f32)           ANYBF16_UNARY(f32, floor, f32)
ANYBF16_UNARY(f32, ceil, f32)
    // clang-format on

    HWY_INLINE bool any_lane(mask condition) {
  lanes::mask any = condition.parts[0];
  HWY_UNROLL(4) for (const lanes::mask part : condition.parts) any = any || part;
  return lanes::any_lane(any);
}

#undef ANYBF16_INTEGER
#undef ANYBF16_NUMBER
#undef ANYBF16_SHIFT
#undef ANYBF16_TERNARY
#undef ANYBF16_BINARY
#undef ANYBF16_UNARY
#undef ANYBF16_EACH

#include "anybf16/lanes/all.h"

}  // namespace anybf16::cpu::HWY_NAMESPACE::bundles
HWY_AFTER_NAMESPACE();

#undef ANYBF16_LANE
#undef ANYBF16_LANE_CONSTEXPR
#undef ANYBF16_LANE_LARGE

#endif
