// The order of a reduction along a contiguous row. Included once for each target.
#if defined(ANYBF16_REDUCE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_REDUCE_INL_H
#undef ANYBF16_REDUCE_INL_H
#else
#define ANYBF16_REDUCE_INL_H
#endif

#include <algorithm>

#include "backends/cpu/simd/vectors-inl.h"
#include "core/element.hpp"
#include "core/primitives.hpp"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {

template <Op op, class T>
inline constexpr T neutral = convert<T>(identity_of(op));

/// `a` where it is strictly beyond `b` in the direction of `op`, else `b`.
template <Op op, class V>
HWY_INLINE V beating(V a, V b) {
  if constexpr (HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2) {  // Just what x86 defines.
    return op == Op::maximum ? hn::Max(a, b) : hn::Min(a, b);
  }
  return hn::IfThenElse(op == Op::maximum ? hn::Gt(a, b) : hn::Lt(a, b), a, b);
}

/// Like the elementwise `op`, but any NaN will do for a NaN: the end of a reduction fixes it. For
/// fmax, `a` must not be NaN, and the first of two zeros wins.
template <Op op, class V>
HWY_INLINE V combine(V a, V b) {
  if constexpr (op == Op::add) {
    return hn::Add(a, b);
  } else if constexpr (op == Op::multiply) {
    return hn::Mul(a, b);
  } else if constexpr (!hwy::IsFloat<hn::TFromV<V>>()) {
    return op == Op::maximum ? hn::Max(a, b) : hn::Min(a, b);
  } else if constexpr (op == Op::fmax) {
    return beating<Op::maximum>(b, a);
  } else {
    // The two differ only for zeros and NaNs. Then their OR is -0 or a NaN.
    const V first = beating<op>(a, b);
    const V second = beating<op>(b, a);
    if constexpr (op == Op::minimum) return hn::Or(first, second);
    const V other_sign = hn::And(hn::Xor(first, second), hn::SignBit(hn::DFromV<V>()));
    return hn::Xor(hn::Or(first, second), other_sign);
  }
}

template <Op op, class D>
HWY_INLINE hn::TFromD<D> fold_lanes(D, hn::Vec<D> v) {
  if constexpr (lanes_of<D> == 1) {
    return hn::GetLane(v);
  } else {
    const hn::Half<D> half;
    return fold_lanes<op>(half, combine<op>(hn::LowerHalf(half, v), hn::UpperHalf(half, v)));
  }
}

/// Combines the terms in [begin, end), which is at most one run. `terms(i, available)` is the
/// vector that starts at term i.
template <Op op, class D, class Terms>
HWY_INLINE hn::TFromD<D> reduce_run(D d, std::int64_t begin, std::int64_t end, const Terms& terms) {
  constexpr std::int64_t width = lanes_of<D>;
  constexpr int vectors = reduction_partials / width;
  const auto identity = hn::Set(d, neutral<op, hn::TFromD<D>>);
  hn::Vec<D> partial[vectors];
  HWY_UNROLL(16)
  for (int j = 0; j < vectors; ++j) partial[j] = identity;

  std::int64_t i = begin;
  for (; i + reduction_partials <= end; i += reduction_partials) {
    HWY_UNROLL(16)
    for (int j = 0; j < vectors; ++j)
      partial[j] = combine<op>(partial[j], terms(i + j * width, width));
  }
  hn::Vec<D> tail[vectors];
  int tail_count = 0;
  for (; i < end; i += width) {
    tail[tail_count++] = hn::IfThenElse(hn::FirstN(d, end - i), terms(i, end - i), identity);
  }
  HWY_UNROLL(16)
  for (int j = 0; j < vectors; ++j) {
    if (j < tail_count) partial[j] = combine<op>(partial[j], tail[j]);
  }

  HWY_UNROLL(4)
  for (int half = vectors / 2; half > 0; half /= 2) {
    HWY_UNROLL(8)
    for (int j = 0; j < half; ++j) partial[j] = combine<op>(partial[j], partial[j + half]);
  }
  return fold_lanes<op>(d, partial[0]);
}

/// Combines a row of any length.
template <Op op, class D, class Terms>
HWY_INLINE hn::TFromD<D> reduce_row(D d, std::int64_t length, const Terms& terms) {
  const hn::CappedTag<hn::TFromD<D>, 1> one;
  auto total = hn::Set(one, neutral<op, hn::TFromD<D>>);
  for (std::int64_t begin = 0; begin < length; begin += reduction_block) {
    const auto run = reduce_run<op>(d, begin, std::min(length, begin + reduction_block), terms);
    total = combine<op>(total, hn::Set(one, run));
  }
  return hn::GetLane(total);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
