// Choosing the scales, zero points and levels of quantised weights. Each lane has a column to
// itself, so the result does not depend on the width of vectors.
#include <algorithm>
#include <array>
#include <cstring>
#include <span>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product/packed_weights.hpp"
#include "backends/cpu/product/quantized_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/quantize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/product/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::Quantize;

constexpr hn::RebindToSigned<decltype(du)> di;
constexpr int max_block = 64;

/// How many steps between levels the search lets a block's range span, beyond the 2^bits - 1 that
/// there are. With more, the steps are finer, and the outermost weights are clipped.
constexpr std::array extra_steps_of_4_bits{0.0f, -0.9f, -0.6f, -0.3f, 0.3f, 0.6f,
                                           0.9f, 1.2f,  1.6f,  2.0f,  2.5f, 3.0f};
constexpr std::array extra_steps_of_8_bits{0.0f, -2.0f, -1.0f, 1.0f};

/// To the nearest bf16, and away from zero at a tie.
HWY_INLINE Floats to_bf16(Floats x) {
  return hn::BitCast(
      df, hn::And(hn::Add(hn::BitCast(du, x), hn::Set(du, 0x8000)), hn::Set(du, 0xffff0000)));
}

struct Grid {
  Floats scale;
  Floats zero;
};

/// The level nearest to `steps`, less the zero point.
HWY_INLINE Floats nearest(Floats steps, Floats zero, Floats top) {
  return hn::Clamp(hn::Round(steps), hn::Neg(zero), hn::Sub(top, zero));
}

/// Tries each size of step. The levels that it gives are then fitted with the scale of least
/// squares, which leaves an error that is the smaller, the greater (sum of w q)^2 / sum of q^2 is.
HWY_INLINE Grid search(const Floats* weights, const float* importance, int count, int bits) {
  Floats low = hn::Zero(df);
  Floats high = hn::Zero(df);
  Floats magnitudes = hn::Zero(df);
  for (int i = 0; i < count; ++i) {
    low = hn::Min(low, weights[i]);
    high = hn::Max(high, weights[i]);
    magnitudes = hn::Add(magnitudes, hn::Abs(weights[i]));
  }
  require(hn::AllTrue(df, hn::IsFinite(magnitudes)),
          "cannot quantise weights that are infinite, NaN or near to overflow");
  const Floats range = hn::Max(hn::Sub(high, low), hn::Set(df, 0x1p-100f));
  const Floats inverse = hn::Div(hn::Set(df, 1), range);
  Floats fractions[max_block];  // Of the range, so that no square overflows.
  for (int i = 0; i < count; ++i) fractions[i] = hn::Mul(weights[i], inverse);
  const Floats middle = hn::Mul(hn::Mul(hn::Add(high, low), inverse), hn::Set(df, 0.5f));

  const auto last_level = static_cast<float>((1 << bits) - 1);
  const Floats top = hn::Set(df, last_level);
  Grid best{hn::Set(df, 1), hn::Zero(df)};
  Floats best_fit = hn::Zero(df);
  using Trials = std::span<const float>;
  for (const float extra :
       bits == 4 ? Trials(extra_steps_of_4_bits) : Trials(extra_steps_of_8_bits)) {
    const Floats steps = hn::Set(df, last_level + extra);
    const Floats zero = hn::Clamp(
        hn::Round(hn::Sub(hn::Set(df, last_level / 2), hn::Mul(middle, steps))), hn::Zero(df), top);
    Floats products = hn::Zero(df);
    Floats squares = hn::Set(df, 0x1p-100f);
    for (int i = 0; i < count; ++i) {
      const Floats level = nearest(hn::Mul(fractions[i], steps), zero, top);
      const Floats counted = hn::Mul(level, hn::Set(df, importance[i]));
      products = fused_multiply_add(counted, fractions[i], products);
      squares = fused_multiply_add(counted, level, squares);
    }
    const Floats scale = hn::Div(products, squares);
    const Floats fit = hn::Mul(scale, products);
    const auto better = hn::Gt(fit, best_fit);
    best = {hn::IfThenElse(better, scale, best.scale), hn::IfThenElse(better, zero, best.zero)};
    best_fit = hn::Max(fit, best_fit);
  }
  return {to_bf16(hn::Mul(best.scale, range)), best.zero};
}

/// One block of `width` columns, from `column` of strip `index` on. `pairs` is its first line in a
/// panel.
void quantize_block(const Quantize& work, const Word* pairs, std::int64_t index, std::int64_t block,
                    std::int64_t column) {
  const int bits = work.how.bits;
  const auto count = static_cast<int>(work.how.block);
  Floats weights[max_block];
  for (int i = 0; i < count; i += 2, pairs += panel_columns) {
    weights[i] = hn::BitCast(df, hn::And(hn::Load(du, pairs), hn::Set(du, 0xffff0000)));
    weights[i + 1] = hn::BitCast(df, hn::ShiftLeft<16>(hn::Load(du, pairs)));
  }
  const Grid grid = search(weights, work.importance.data<float>() + block * count, count, bits);

  const auto line_of = [&](const Tensor& x, std::int64_t line) {
    return (index * x.shape(1) + line) * strip_columns + column;
  };
  const auto to_word = [](Floats x) HWY_ATTR { return hn::BitCast(du, hn::ConvertTo(di, x)); };
  const Floats inverse = hn::Div(hn::Set(df, 1), grid.scale);
  const Floats top = hn::Set(df, static_cast<float>((1 << bits) - 1));
  Word* words = work.weights.data<Word>() + line_of(work.weights, block * count * bits / 32);
  for (int i = 0; i < count; words += strip_columns) {
    Words word = hn::Zero(du);
    for (int shift = 0; shift < 32; shift += bits, ++i) {
      const Floats level =
          hn::Add(nearest(hn::Mul(weights[i], inverse), grid.zero, top), grid.zero);
      word = hn::Or(word, hn::ShiftLeftSame(to_word(level), shift));
    }
    hn::StoreU(word, du, words);
  }

  const hn::Rebind<Bf16Bits, decltype(du)> halves;
  hn::StoreU(hn::TruncateTo(halves, hn::ShiftRight<16>(hn::BitCast(du, grid.scale))), halves,
             work.scales.data<Bf16Bits>() + line_of(work.scales, block));
  const hn::Rebind<std::uint8_t, decltype(du)> bytes;
  auto* zeros = work.zeros.data<std::uint8_t>() + line_of(work.zeros, block * bits / 8);
  const auto shift = static_cast<int>(block * bits % 8);
  const auto own = hn::TruncateTo(bytes, hn::ShiftLeftSame(to_word(grid.zero), shift));
  hn::StoreU(shift == 0 ? own : hn::Or(own, hn::LoadU(bytes, zeros)), bytes, zeros);
}

void quantize_strip(const Quantize& work, std::int64_t index) {
  constexpr std::int64_t chunk = 4 * max_block;
  constexpr std::int64_t bytes = strip_columns / panel_columns * panel_stride(chunk / 2) * 4;
  const Scratch scratch{bytes};
  const Panels panels{scratch.region<Word>(0), panel_stride(chunk / 2)};
  const Tensor& matrix = work.matrix;
  const std::int64_t first_column = index * strip_columns;
  for (std::int64_t first = 0; first < work.how.k; first += chunk) {
    const std::int64_t terms = std::min(chunk, work.how.k - first);
    const std::int64_t columns = std::min(strip_columns, work.how.n - first_column);
    if (terms < chunk || columns < strip_columns) std::memset(panels.words, 0, bytes);
    if (const PackedWeights* packed = PackedWeights::of(matrix)) {
      packed->copy_band(first, terms, first_column, panels);
    } else {
      const std::int64_t corner = first * matrix.stride(0) + first_column * matrix.stride(1);
      tile_kernels().pack_pairs(
          {matrix.data() + corner * 2, terms, columns, matrix.stride(0), matrix.stride(1)}, panels);
    }
    for (std::int64_t term = 0; term < terms; term += work.how.block) {
      for (std::int64_t column = 0; column < strip_columns; column += width)
        quantize_block(work, panels.at(term / 2, column), index, (first + term) / work.how.block,
                       column);
    }
  }
}

}  // namespace

void quantize(const Quantize& work) {
  constexpr double cycles_per_weight = 5;
  parallel_for(work.weights.shape(0), cycles_per_weight * work.matrix.size(),
               [&](std::int64_t index, std::int64_t end) {
                 for (; index < end; ++index) quantize_strip(work, index);
               });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_quantize_kernels(Backend& backend) {
  backend.add<primitive::Quantize>(
      {"quantize.search", "each block tries several scales", ANYBF16_FOR_ACTIVE_TARGET(quantize)});
}

}  // namespace anybf16::cpu
#endif
