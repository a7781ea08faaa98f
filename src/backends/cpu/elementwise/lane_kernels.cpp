// The lane code, looped over arrays.
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/lane_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/reduce-inl.h"
#include "backends/cpu/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using lanes::f32;
using lanes::i32;
using lanes::u32;

constexpr hn::ScalableTag<float> df;
constexpr hn::ScalableTag<std::uint32_t> du;
constexpr std::int64_t width = hn::MaxLanes(df);

// A format says how an array's elements become lanes, and how lanes are stored.

template <class T, class Lane>
struct Words {
  using Stored = T;
  static HWY_INLINE Lane read(const T* from, std::int64_t count) {
    return load(hn::ScalableTag<T>(), from, count);
  }
  static HWY_INLINE void write(Lane x, T* to, std::int64_t count) {
    store(x.raw, hn::ScalableTag<T>(), to, count);
  }
};
using F32 = Words<float, f32>;
using I32 = Words<std::int32_t, i32>;

/// 16 bits, in the low half of a lane.
struct Halves {
  using Stored = std::uint16_t;
  static constexpr hn::Rebind<Stored, decltype(du)> d{};
  static HWY_INLINE u32 read(const Stored* from, std::int64_t count) {
    return hn::PromoteTo(du, load(d, from, count));
  }
  static HWY_INLINE void write(u32 x, Stored* to, std::int64_t count) {
    store(hn::TruncateTo(d, x.raw), d, to, count);
  }
};

struct Bf16 {
  using Stored = Bf16Bits;
  static HWY_INLINE f32 read(const Stored* from, std::int64_t count) {
    return load_wide(df, from, count);
  }
  static HWY_INLINE void write(f32 x, Stored* to, std::int64_t count) {
    Halves::write(lanes::as_u32(x) >> 16, to, count);
  }
};

/// A lane of 0 or 1.
struct Bool {
  using Stored = std::uint8_t;
  static HWY_INLINE void write(u32 x, Stored* to, std::int64_t count) {
    const hn::Rebind<Stored, decltype(du)> d;
    store(hn::TruncateTo(d, x.raw), d, to, count);
  }
};

/// Integers of up to 32 bits, as floats that round to the same bf16.
template <class T>
struct Integers {
  using Stored = T;
  static HWY_INLINE f32 read(const T* from, std::int64_t count) {
    const auto stored = load(hn::Rebind<T, decltype(du)>(), from, count);
    if constexpr (sizeof(T) == 4) {
      return lanes::coarse_odd_from_i32(stored);
    } else {
      return lanes::to_f32(hn::PromoteTo(hn::RebindToSigned<decltype(du)>(), stored));
    }
  }
};

/// 64 bits, as `to_odd(high word, low word)`.
template <f32 (*to_odd)(u32, u32)>
struct Odd {
  using Stored = std::uint64_t;
  static HWY_INLINE f32 read(const Stored* from, std::int64_t count) {
    const auto* words = reinterpret_cast<const std::uint32_t*>(from);
    const auto first = load(du, words, 2 * count);
    const auto second = load(du, words + width, std::max<std::int64_t>(2 * count - width, 0));
    return to_odd(hn::ConcatOdd(du, second, first), hn::ConcatEven(du, second, first));
  }
};

/// Calls `body(i, available)` for each `step` elements. A quick body is compiled twice, so that the
/// loop over whole steps has no test for the end.
template <bool quick, std::int64_t step, class Body>
HWY_INLINE void for_each_step(std::int64_t count, const Body& body) {
  std::int64_t i = 0;
  if constexpr (quick && HWY_TARGET != HWY_EMU128) {
    HWY_UNROLL(2)
    for (; i + step <= count; i += step) body(i, step);
  }
  HWY_UNROLL(1)
  for (; i < count; i += step) body(i, count - i);
}

/// out[i] = f(i, in[i]...), a vector at a time.
template <bool quick, class Out, class... In, class F, std::size_t... k>
HWY_INLINE void map_indexed(const ElementCall& call, const F& f, std::index_sequence<k...>) {
  const ElementCall c = call;  // A copy that the stores cannot alias.
  auto* out = static_cast<typename Out::Stored*>(c.out);
  for_each_step<quick, width>(
      c.count, [&](std::int64_t i, std::int64_t left) HWY_ATTR __attribute__((always_inline)) {
        Out::write(f(i, In::read(static_cast<const typename In::Stored*>(c.in[k]) + i, left)...),
                   out + i, left);
      });
}

template <auto function, class Out, class... In>
void map(const ElementCall& call) {
  const auto f = [](std::int64_t, auto... x) HWY_ATTR { return function(x...); };
  map_indexed<true, Out, In...>(call, f, std::index_sequence_for<In...>());
}

/// For a function that takes far longer than the loop around it.
template <auto function, class Out, class... In>
void map_costly(const ElementCall& call) {
  const auto f = [](std::int64_t, auto... x) HWY_ATTR { return function(x...); };
  map_indexed<false, Out, In...>(call, f, std::index_sequence_for<In...>());
}

/// A function from bf16 to bf16. A word holds two elements, and a shift or a mask makes either of
/// them an f32, so nothing crosses lanes.
template <bool quick, auto function, std::size_t... k>
void map_pairs(const ElementCall& call) {
  const hn::ScalableTag<Bf16Bits> d;
  const ElementCall c = call;
  for_each_step<quick, 2 * width>(
      c.count, [&](std::int64_t i, std::int64_t left) HWY_ATTR __attribute__((always_inline)) {
        const u32 pairs[] = {
            hn::BitCast(du, load(d, static_cast<const Bf16Bits*>(c.in[k]) + i, left))...};
        const u32 low = lanes::as_u32(function(lanes::as_f32(pairs[k] << 16)...));
        const u32 high = lanes::as_u32(function(lanes::as_f32(pairs[k] & 0xffff0000u)...));
        store(hn::BitCast(d, (high | (low >> 16)).raw), d, static_cast<Bf16Bits*>(c.out) + i, left);
      });
}

/// `round(x, mode, random bits)` on f32.
template <auto round, class Out>
void map_rounding(const ElementCall& call) {
  const auto high = [](std::uint64_t x) { return static_cast<std::uint32_t>(x >> 32); };
  const auto low = [](std::uint64_t x) { return static_cast<std::uint32_t>(x); };
  const Rounding mode = call.rounding;
  const std::uint64_t seed = call.immediate;
  const std::uint64_t first_index = call.first_index;
  const auto f = [&](std::int64_t i, f32 x) HWY_ATTR {
    u32 random = 0u;
    if (mode == Rounding::stochastic) {
      const std::uint64_t first = first_index + i;
      const u32 index_low = hn::Iota(du, low(first));
      const u32 carry = lanes::select(index_low < u32(low(first)), u32(1u), u32(0u));
      random = lanes::random_bits(high(seed), low(seed), carry + high(first), index_low);
    }
    return round(x, static_cast<int>(mode), random);
  };
  map_indexed<false, Out, F32>(call, f, std::index_sequence<0>());
}

template <class T>
void choose(const ElementCall& call) {
  const hn::ScalableTag<T> d;
  const hn::Rebind<std::uint8_t, decltype(d)> bytes;
  const ElementCall c = call;
  for_each_step<true, lanes_of<decltype(d)>>(
      c.count, [&](std::int64_t i, std::int64_t left) HWY_ATTR __attribute__((always_inline)) {
        const auto flags = load(bytes, static_cast<const std::uint8_t*>(c.in[0]) + i, left);
        const auto yes = load(d, static_cast<const T*>(c.in[1]) + i, left);
        const auto no = load(d, static_cast<const T*>(c.in[2]) + i, left);
        hn::Vec<decltype(d)> wide_flags;
        if constexpr (sizeof(T) == 1) {
          wide_flags = flags;
        } else {
          wide_flags = hn::PromoteTo(d, flags);
        }
        store(hn::IfThenElse(hn::Eq(wide_flags, hn::Zero(d)), no, yes), d,
              static_cast<T*>(c.out) + i, left);
      });
}

void round_to_bf16(const ElementCall& call) {
  store_rounded(static_cast<Bf16Bits*>(call.out), call.count,
                [in = static_cast<const float*>(call.in[0])](std::int64_t i, std::int64_t available)
                    HWY_ATTR { return load(df, in + i, available); });
}

/// f32 times bf16 plus f32, rounded to f32 and then to bf16.
void affine(const ElementCall& call) {
  const auto* factors = static_cast<const float*>(call.in[0]);
  const auto* x = static_cast<const Bf16Bits*>(call.in[1]);
  const auto* addends = static_cast<const float*>(call.in[2]);
  store_rounded(static_cast<Bf16Bits*>(call.out), call.count,
                [=](std::int64_t i, std::int64_t n) HWY_ATTR {
                  return fused_multiply_add(load_wide(df, x + i, n), load(df, factors + i, n),
                                            load(df, addends + i, n));
                });
}

#if HWY_TARGET == HWY_EMU128
HWY_INLINE u32 to_f16(f32 x) { return lanes::f32_to_f16(x); }
HWY_INLINE f32 from_f16(u32 bits) { return lanes::f16_to_f32(bits); }
#else
// The instructions give the lane code's bits, but for those of a NaN.
constexpr hn::Rebind<hwy::float16_t, decltype(df)> df16;
HWY_INLINE u32 to_f16(f32 x) {
  return hn::PromoteTo(du, hn::BitCast(Halves::d, hn::DemoteTo(df16, lanes::canonical(x).raw)));
}
HWY_INLINE f32 from_f16(u32 bits) {
  const f32 x = hn::PromoteTo(df, hn::BitCast(df16, hn::TruncateTo(Halves::d, bits.raw)));
  return lanes::any_lane(lanes::is_nan(x)) ? lanes::f16_to_f32(bits) : x;
}
#endif

HWY_INLINE f32 same(f32 x) { return x; }
/// Half the steps of the lane code's, which must also serve devices that flush subnormals.
template <Op op>
HWY_INLINE f32 extreme(f32 a, f32 b) {
  return lanes::canonical(combine<op>(a.raw, b.raw));
}
HWY_INLINE u32 sign_of(f32 x) { return lanes::as_u32(x) >> 31; }

#define ANYBF16_COMPARE(name, symbol) \
  HWY_INLINE u32 is_##name(f32 a, f32 b) { return lanes::select(a symbol b, u32(1u), u32(0u)); }
ANYBF16_COMPARISONS(ANYBF16_COMPARE)
#undef ANYBF16_COMPARE

ElementKernel find_cast(DType from, DType to, Rounding rounding) {
  const bool nearest = rounding == Rounding::nearest_even;
  if (from == DType::f32 && to == DType::bf16) {
    return nearest ? round_to_bf16 : map_rounding<lanes::round_bf16_as, Bf16>;
  }
  if (from == DType::f32 && to == DType::f16) {
    return nearest ? map<to_f16, Halves, F32> : map_rounding<lanes::f32_to_f16_as, Halves>;
  }
  if (to == DType::bf16) {
    if (from == DType::i8) return map<same, Bf16, Integers<std::int8_t>>;
    if (from == DType::u8) return map<same, Bf16, Integers<std::uint8_t>>;
    return map<lanes::round_bf16, Bf16, Integers<std::int32_t>>;
  }
  if (to != DType::f32) return nullptr;
  if (from == DType::bf16) return map<same, F32, Bf16>;
  if (from == DType::f16) return map<from_f16, F32, Halves>;
  if (from == DType::f32) return map<lanes::canonical, F32, F32>;
  if (rounding != Rounding::odd) return nullptr;
  if (from == DType::f64) return map_costly<same, F32, Odd<lanes::odd_from_f64>>;
  if (from == DType::i64) return map_costly<same, F32, Odd<lanes::odd_from_i64>>;
  return map_costly<same, F32, Odd<lanes::odd_from_u64>>;
}

template <Op op, auto in_bf16, auto in_f32>
ElementKernel find_binary(bool bf16) {
  if constexpr (op == Op::minimum || op == Op::maximum) {
    return bf16 ? map_pairs<true, extreme<op>, 0, 1> : map<extreme<op>, F32, F32, F32>;
  } else if constexpr (op <= Op::divide) {
    return bf16 ? map_pairs<true, in_bf16, 0, 1> : map<in_f32, F32, F32, F32>;
  } else if constexpr (op == Op::pow) {  // That of f32 is bundled.
    return map_pairs<false, in_bf16, 0, 1>;
  } else {
    return bf16 ? map_pairs<false, in_bf16, 0, 1> : map_costly<in_f32, F32, F32, F32>;
  }
}

ElementKernel find_arithmetic(Op op, bool bf16) {
  if (bf16 && op == Op::reciprocal) return map_pairs<false, lanes::reciprocal_bf16, 0>;
  if (bf16 && op == Op::sqrt) return map_pairs<false, lanes::sqrt_bf16, 0>;
  if (!bf16 && op == Op::reciprocal) return map<lanes::reciprocal_f32, F32, F32>;
  if (!bf16 && op == Op::sqrt) return map<lanes::sqrt_f32, F32, F32>;
  switch (op) {
#define ANYBF16_UNARY(name) \
  case Op::name: return bf16 ? map_costly<lanes::name##_bf16, Bf16, Bf16> : nullptr;
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
#undef ANYBF16_UNARY
#define ANYBF16_EXACT(name) \
  case Op::name:            \
    return bf16 ? map_pairs<true, lanes::name##_f32, 0> : map<lanes::name##_f32, F32, F32>;
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_EXACT)
#undef ANYBF16_EXACT
#define ANYBF16_BINARY(name) \
  case Op::name: return find_binary<Op::name, lanes::name##_bf16, lanes::name##_f32>(bf16);
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
#undef ANYBF16_BINARY
#define ANYBF16_COMPARE(name, symbol) \
  case Op::name: return bf16 ? map<is_##name, Bool, Bf16, Bf16> : map<is_##name, Bool, F32, F32>;
    ANYBF16_COMPARISONS(ANYBF16_COMPARE)
#undef ANYBF16_COMPARE
    case Op::fma:
      return bf16 ? map_pairs<false, lanes::fma_bf16, 0, 1, 2>
                  : map<lanes::fma_f32, F32, F32, F32, F32>;
    case Op::signbit: return bf16 ? map<sign_of, Bool, Bf16> : map<sign_of, Bool, F32>;
    case Op::round_integral: return map_rounding<lanes::round_integral_as, F32>;
    case Op::ldexp: return map_costly<lanes::ldexp_bf16, Bf16, Bf16, I32>;
    case Op::frexp_fraction: return map_pairs<false, lanes::frexp_fraction_bf16, 0>;
    case Op::frexp_exponent: return map_costly<lanes::frexp_exponent_bf16, I32, Bf16>;
    case Op::modf_fraction: return map_pairs<false, lanes::modf_fraction_bf16, 0>;
    default: return nullptr;
  }
}

}  // namespace

ElementKernel find_kernel(const ElementKey& key) {
  if (key.op == Op::cast) return find_cast(key.operand, key.result, key.rounding);
  if (key.op == Op::select) {
    return visit_width(size_of(key.result), []<class T>(T) -> ElementKernel { return choose<T>; });
  }
  if (key.op == Op::fma && key.operand != key.result) return affine;
  if (key.operand != DType::bf16 && key.operand != DType::f32) return nullptr;
  return find_arithmetic(key.op, key.operand == DType::bf16);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

ElementKernel find_lane_kernel(const ElementKey& key) {
  static const auto find = ANYBF16_FOR_ACTIVE_TARGET(find_kernel);
  return find(key);
}

}  // namespace anybf16::cpu
#endif
