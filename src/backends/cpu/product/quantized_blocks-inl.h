// Finding the blocks of quantised weights. Included once for each target.
#if defined(ANYBF16_QUANTIZED_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_QUANTIZED_BLOCKS_INL_H
#undef ANYBF16_QUANTIZED_BLOCKS_INL_H
#else
#define ANYBF16_QUANTIZED_BLOCKS_INL_H
#endif

#include <hwy/cache_control.h>

#include <utility>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/product/quantized_kernels.hpp"
#include "backends/cpu/product/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {

/// Where the operands of a QuantizedStrip lie.
struct Blocks {
  explicit Blocks(const QuantizedStrip& strip)
      : length(strip.work.how.block),
        first(strip.first_term / length),
        count(strip.terms / length),
        bits(strip.work.how.bits),
        words(strip.work.weights.data<Word>() +
              (strip.index * strip.work.weights.shape(1) + strip.first_term * bits / 32) *
                  strip_columns),
        zeros(strip.work.zeros ? start_of(strip.work.zeros, strip.index) : nullptr),
        scale_line(strip_columns * size_of(strip.work.scales.dtype())),
        next_scales(start_of(strip.work.scales, strip.index + 1) + first * scale_line),
        next_zeros(strip.work.zeros ? start_of(strip.work.zeros, strip.index + 1) : next_scales) {}

  /// The hardware does not follow such short runs.
  HWY_INLINE void prefetch_next_strip(std::int64_t block) const {
    for (std::int64_t at = 0; at < scale_line; at += 64)
      hwy::Prefetch(next_scales + block * scale_line + at);
    hwy::Prefetch(next_zeros + (first + block) * bits / 8 * strip_columns);
  }

  static const std::byte* start_of(const Tensor& x, std::int64_t strip) {
    return x.data() + strip * x.shape(1) * strip_columns * size_of(x.dtype());
  }

  /// These blocks' lines of scales or of float zero points.
  void widen(const Tensor& x, std::int64_t strip, float* to) const {
    load_accumulators(start_of(x, strip) + first * strip_columns * size_of(x.dtype()), x.dtype(),
                      to, count * strip_columns);
  }

  /// The line of a block's integer zero points, or null, and how many bits up they are.
  HWY_INLINE std::pair<const std::byte*, int> zeros_of(std::int64_t block, int level_bits) const {
    const std::uint64_t bit = (first + block) * level_bits;
    return {zeros != nullptr ? zeros + bit / 8 * strip_columns : nullptr,
            static_cast<int>(bit % 8)};
  }

  std::int64_t length;
  std::int64_t first;
  std::int64_t count;
  int bits;
  const Word* words;
  const std::byte* zeros;
  std::int64_t scale_line;  ///< In bytes.
  const std::byte* next_scales;
  const std::byte* next_zeros;
};

/// One vector of what `Blocks::zeros_of` has found.
template <int bits>
HWY_INLINE Floats load_zeros(const std::byte* stored, int shift, std::int64_t column) {
  if (stored == nullptr) return hn::Set(df, 1 << (bits - 1));
  const hn::RebindToSigned<decltype(du)> di;
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(stored) + column;
  const auto both = hn::PromoteTo(di, hn::LoadU(hn::Rebind<std::uint8_t, decltype(di)>(), bytes));
  if constexpr (bits == 8) return hn::ConvertTo(df, both);
  return hn::ConvertTo(df, shift == 0 ? hn::And(both, hn::Set(di, 15)) : hn::ShiftRight<4>(both));
}

/// The totals start from +0.
HWY_INLINE void start_sums(const TileProduct& tile, float* sums, std::int64_t columns) {
  for (int r = 0; r < tile.rows && tile.fresh; ++r)
    std::fill_n(sums + r * tile.sums_stride, columns, 0.0f);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
