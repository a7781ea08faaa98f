// Rounding a row of results as it is stored. Included once for each target.
#if defined(ANYBF16_ROUNDING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_ROUNDING_INL_H
#undef ANYBF16_ROUNDING_INL_H
#else
#define ANYBF16_ROUNDING_INL_H
#endif

#include "backends/cpu/simd/lanes-inl.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {

/// `result(i, available)` is the vector of f32 from element i on. Two of those fill one of bf16.
template <class F>
HWY_INLINE void store_rounded(Bf16Bits* to, std::int64_t length, const F& result) {
  const hn::ScalableTag<Bf16Bits> d;
  constexpr std::int64_t half = lanes_of<decltype(d)> / 2;
  const auto rounded = [&](std::int64_t i, std::int64_t available) HWY_ATTR {
    return hn::BitCast(d, lanes::round_bf16(result(i, available)).raw);
  };
  std::int64_t i = 0;
  for (; i + 2 * half <= length; i += 2 * half)
    hn::StoreU(hn::ConcatOdd(d, rounded(i + half, half), rounded(i, half)), d, to + i);
  if (i == length) return;
  const auto high = i + half < length ? rounded(i + half, length - i - half) : hn::Zero(d);
  store(hn::ConcatOdd(d, high, rounded(i, length - i)), d, to + i, length - i);
}

/// The same for f32, where only a NaN changes.
template <class F>
HWY_INLINE void store_rounded(float* to, std::int64_t length, const F& result) {
  const hn::ScalableTag<float> d;
  constexpr std::int64_t width = lanes_of<decltype(d)>;
  std::int64_t i = 0;
  for (; i + width <= length; i += width)
    hn::StoreU(lanes::canonical(result(i, width)).raw, d, to + i);
  if (i < length) store(lanes::canonical(result(i, length - i)).raw, d, to + i, length - i);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
