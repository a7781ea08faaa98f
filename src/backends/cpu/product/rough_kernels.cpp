// The product of a draft: 4-bit weights by activations that are rounded to 8 bits, in integers.
// It only guesses tokens, so it keeps none of the promises about order and rounding.
#include <algorithm>

#include "backends/cpu/product/quantized_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/rough_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/product/quantized_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<std::int32_t> d32;
constexpr hn::ScalableTag<std::int16_t> d16;
constexpr hn::ScalableTag<std::int8_t> d8;
constexpr hn::ScalableTag<std::uint8_t> d_levels;

constexpr int bits = 4;
constexpr int block_terms = primitive::Quantization::block_of_4_bits;
constexpr int terms_per_word = 32 / bits;
constexpr int lines = block_terms / terms_per_word;

/// One block of one row of activations.
struct RoundedBlock {
  /// For each line of weights, the four even terms and then the four odd ones. That is how masks
  /// take the levels out of a word.
  std::int32_t terms[lines][2];
  float scale;
  float sum;  ///< Of the terms.
};

HWY_INLINE void round_block(const float* from, RoundedBlock& to) {
  Floats greatest = hn::Set(df, 0x1p-100f);
  for (int i = 0; i < block_terms; i += width)
    greatest = hn::Max(greatest, hn::Abs(hn::Load(df, from + i)));
  to.scale = hn::ReduceMax(df, greatest) / 127;
  const Floats inverse = hn::Set(df, 1 / to.scale);
  const hn::Rebind<std::int8_t, decltype(d32)> narrow;
  std::int8_t terms[block_terms];
  auto sum = hn::Zero(d32);
  for (int i = 0; i < block_terms; i += width) {
    const auto rounded = hn::NearestInt(hn::Mul(hn::Load(df, from + i), inverse));
    sum = hn::Add(sum, rounded);
    hn::StoreU(hn::DemoteTo(narrow, rounded), narrow, terms + i);
  }
  to.sum = static_cast<float>(hn::ReduceSum(d32, sum));
  const hn::Full128<std::int8_t> d;
  const auto order =
      hn::Dup128VecFromValues(d, 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15);
  for (int i = 0; i < block_terms; i += 16) {
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(d, terms + i), order), d,
               reinterpret_cast<std::int8_t*>(to.terms) + i);
  }
}

/// The sum of each column's levels times the terms. Sixteen products of 15 by 127 fit 16 bits.
HWY_INLINE Floats dot_of_block(const Word* words, const RoundedBlock& left) {
  auto sums = hn::Zero(d16);
  HWY_UNROLL(8)
  for (int i = 0; i < 2 * lines; ++i) {
    const Words word = hn::LoadU(du, words + i / 2 * strip_columns);
    const Words levels =
        hn::And(i % 2 == 0 ? word : hn::ShiftRight<bits>(word), hn::Set(du, 0x0f0f0f0f));
    const auto terms = hn::BitCast(d8, hn::Set(d32, left.terms[i / 2][i % 2]));
    sums = hn::Add(sums, hn::SatWidenMulPairwiseAdd(d16, hn::BitCast(d_levels, levels), terms));
  }
  return hn::ConvertTo(df, hn::WidenMulPairwiseAdd(d32, sums, hn::Set(d16, 1)));
}

void multiply_row(const RoundedBlock* left, const Blocks& shared, const Bf16Bits* scales,
                  float* sums) {
  constexpr std::int64_t prefetched_words = 12 * strip_columns;
  const Blocks right = shared;  // A copy that the stores cannot alias.
  const Word* words = right.words;
  for (std::int64_t block = 0; block < right.count; ++block) {
    right.prefetch_next_strip(block);
    const RoundedBlock own = left[block];
    const auto [zeros, shift] = right.zeros_of(block, bits);
    for (int column = 0; column < strip_columns; column += width) {
      HWY_UNROLL(4)
      for (int i = 0; i < lines * width; i += 16)
        hwy::Prefetch(words + prefetched_words + column * lines + i);
      const Floats dot = hn::NegMulAdd(load_zeros<bits>(zeros, shift, column), hn::Set(df, own.sum),
                                       dot_of_block(words + column, own));
      const Floats scale = hn::Mul(load_wide(df, scales + column, width), hn::Set(df, own.scale));
      hn::Store(hn::MulAdd(dot, scale, hn::Load(df, sums + column)), df, sums + column);
    }
    words += lines * strip_columns;
    scales += strip_columns;
  }
}

}  // namespace

void multiply_strips(const TileProduct& tile, const QuantizedStrip& first) {
  const std::int64_t blocks = tile.k / block_terms;
  const Scratch scratch{tile.rows * blocks * std::int64_t{sizeof(RoundedBlock)}};
  auto* const left = scratch.region<RoundedBlock>(0);
  for (int r = 0; r < tile.rows; ++r) {
    for (std::int64_t term = 0; term < tile.k; term += block_terms) {
      round_block(left_block(tile, term) + r * row_words + term % contraction_block,
                  left[r * blocks + term / block_terms]);
    }
  }
  QuantizedStrip strip = first;
  for (std::int64_t column = 0; column < tile.columns; column += strip_columns, ++strip.index) {
    const Blocks right(strip);
    const auto* scales =
        reinterpret_cast<const Bf16Bits*>(Blocks::start_of(strip.work.scales, strip.index)) +
        right.first * strip_columns;
    start_sums(tile, tile.sums + column, strip_columns);
    for (int r = 0; r < tile.rows; ++r)
      multiply_row(left + r * blocks, right, scales, tile.sums + r * tile.sums_stride + column);
  }
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void multiply_roughly(const TileProduct& tile, const QuantizedStrip& right) {
  static const auto kernel = ANYBF16_FOR_ACTIVE_TARGET(multiply_strips);
  kernel(tile, right);
}

}  // namespace anybf16::cpu
#endif
