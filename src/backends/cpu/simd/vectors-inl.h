// Loads, stores and transposes that the vector kernels share. Included once for each target.
#if defined(ANYBF16_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_VECTORS_INL_H
#undef ANYBF16_VECTORS_INL_H
#else
#define ANYBF16_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <cmath>
#include <cstdint>
#include <type_traits>

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

/// How the kernels see a stored bf16.
using Bf16Bits = std::uint16_t;

template <class Stored>
using AccumulatorOf = std::conditional_t<std::is_same_v<Stored, Bf16Bits>, float, Stored>;

/// None of our targets has vectors of unknown length.
template <class D>
inline constexpr std::int64_t lanes_of = hn::MaxLanes(D());

/// A whole vector, or the `available` elements if those are fewer, followed by zeros.
template <class D>
HWY_INLINE hn::Vec<D> load(D d, const hn::TFromD<D>* from, std::int64_t available) {
  if (HWY_LIKELY(available >= lanes_of<D>)) return hn::LoadU(d, from);
  return hn::LoadN(d, from, static_cast<std::size_t>(available));
}

template <class D>
HWY_INLINE void store(hn::Vec<D> v, D d, hn::TFromD<D>* to, std::int64_t available) {
  if (HWY_LIKELY(available >= lanes_of<D>)) return hn::StoreU(v, d, to);
  hn::StoreN(v, d, to, static_cast<std::size_t>(available));
}

/// Like `load`, into a vector of the accumulator type.
template <class D, class Stored>
HWY_INLINE hn::Vec<D> load_wide(D d, const Stored* from, std::int64_t available) {
  if constexpr (std::is_same_v<Stored, Bf16Bits>) {
    const auto bits = load(hn::Rebind<Bf16Bits, D>(), from, available);
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), bits)));
  } else {
    return load(d, from, available);
  }
}

/// a * b + c with one rounding, on every target and for every accumulator type.
template <class V>
HWY_INLINE V fused_multiply_add(V a, V b, V c) {
#if !HWY_NATIVE_FMA
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    for (int i = 0; i < lanes_of<hn::DFromV<V>>; ++i) {
      c.raw[i] = std::fma(a.raw[i], b.raw[i], c.raw[i]);
    }
    return c;
  }
#endif
  return hn::MulAdd(a, b, c);
}

/// Transposes the n by n matrices in `v`: one if `whole`, else one in each 128 bits. Each round
/// moves one bit of the row number into the lane number, and one bit back.
template <bool whole, class D, int n>
HWY_INLINE void interleave_rounds(D d, hn::Vec<D> (&v)[n]) {
  HWY_UNROLL(4)
  for (int round = 1; round < n; round *= 2) {
    hn::Vec<D> next[n];
    HWY_UNROLL(8)
    for (int i = 0; i < n / 2; ++i) {
      const hn::Vec<D> a = v[i];
      const hn::Vec<D> b = v[i + n / 2];
      next[2 * i] = whole ? hn::InterleaveWholeLower(d, a, b) : hn::InterleaveLower(d, a, b);
      next[2 * i + 1] = whole ? hn::InterleaveWholeUpper(d, a, b) : hn::InterleaveUpper(d, a, b);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < n; ++i) v[i] = next[i];
  }
}

/// Transposes the square matrix whose rows are `v`.
template <class D>
HWY_INLINE void transpose(D d, hn::Vec<D> (&v)[lanes_of<D>]) {
  constexpr int n = lanes_of<D>;
  if constexpr (HWY_TARGET == HWY_AVX2 && sizeof(v[0]) == 32) {
    // Here a whole interleave is two shuffles. So swap the off-diagonal quarters, and then
    // transpose all four quarters with shuffles that stay inside 128 bits.
    hn::Vec<D> top[n / 2];
    hn::Vec<D> bottom[n / 2];
    for (int i = 0; i < n / 2; ++i) {
      top[i] = hn::ConcatLowerLower(d, v[i + n / 2], v[i]);
      bottom[i] = hn::ConcatUpperUpper(d, v[i + n / 2], v[i]);
    }
    interleave_rounds<false>(d, top);
    interleave_rounds<false>(d, bottom);
    for (int i = 0; i < n; ++i) v[i] = i < n / 2 ? top[i] : bottom[i - n / 2];
  } else {
    interleave_rounds<true>(d, v);
  }
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
