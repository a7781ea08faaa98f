// The product with weights of 4 or 8 bits, which are widened in registers.
#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/quantized.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::QuantizedMatmul;

constexpr hn::ScalableTag<float> df;
constexpr hn::ScalableTag<std::int32_t> di;
constexpr int width = hn::MaxLanes(df);
constexpr int tile_vectors = 4;
constexpr int max_rows = HWY_TARGET == HWY_EMU128 ? 1 : HWY_REGISTERS / 8;
constexpr std::int64_t strip = primitive::Quantization::strip_columns;

/// Some rows by one strip. All but `a` have a line of `strip` elements for each step.
struct Tile {
  const float* a;
  std::int64_t a_stride;
  const std::int32_t* words;
  const float* scales;
  const float* zeros;
  std::int64_t blocks;
  std::int64_t block;
  float* sums;
  const std::byte* next_scales;  ///< Those of the next strip, as stored.
  std::int64_t scale_size;
};

template <int bits, int rows, int vectors>
void multiply_columns(const Tile& t, std::int64_t column) {
  constexpr int per_word = 32 / bits;
  const float* a = t.a;
  const std::int32_t* words = t.words + column;
  for (std::int64_t block = 0; block < t.blocks; ++block) {
    hn::Vec<decltype(df)> chains[rows][vectors];
    HWY_UNROLL(16)
    for (int i = 0; i < rows * vectors; ++i) chains[i / vectors][i % vectors] = hn::Zero(df);
    const float* zeros = t.zeros + block * strip + column;
    for (std::int64_t at = 0; at < vectors * width * t.scale_size; at += 64)
      hwy::Prefetch(t.next_scales + (block * strip + column) * t.scale_size + at);
    for (const float* end = a + t.block; a != end; a += per_word, words += strip) {
      HWY_UNROLL(4)
      for (int v = 0; v < vectors; v += 16 / width) hwy::Prefetch(words + v * width + 20 * strip);
      HWY_UNROLL(8)
      for (int i = 0; i < per_word; ++i) {
        HWY_UNROLL(4)
        for (int v = 0; v < vectors; ++v) {
          const auto q = hn::And(hn::ShiftRightSame(hn::LoadU(di, words + v * width), i * bits),
                                 hn::Set(di, (1 << bits) - 1));
          const auto weight = hn::Sub(hn::ConvertTo(df, q), hn::Load(df, zeros + v * width));
          HWY_UNROLL(4)
          for (int r = 0; r < rows; ++r) {
            chains[r][v] =
                fused_multiply_add(hn::Set(df, a[r * t.a_stride + i]), weight, chains[r][v]);
          }
        }
      }
    }
    HWY_UNROLL(16)
    for (int i = 0; i < rows * vectors; ++i) {
      const std::int64_t at = column + i % vectors * width;
      float* sum = t.sums + i / vectors * strip + at;
      const auto scale = hn::Load(df, t.scales + block * strip + at);
      hn::Store(fused_multiply_add(chains[i / vectors][i % vectors], scale, hn::Load(df, sum)), df,
                sum);
    }
  }
}

/// Of the strip's first `columns`. A last few take a tile of half the width.
template <int rows>
void multiply_tile(const Tile& tile, int bits, std::int64_t columns) {
  std::fill_n(tile.sums, rows * strip, 0.0f);
  std::int64_t column = 0;
  for (; column + 2 * width < columns; column += tile_vectors * width) {
    bits == 4 ? multiply_columns<4, rows, tile_vectors>(tile, column)
              : multiply_columns<8, rows, tile_vectors>(tile, column);
  }
  if (column < columns)
    bits == 4 ? multiply_columns<4, rows, 2>(tile, column)
              : multiply_columns<8, rows, 2>(tile, column);
}

void load_zeros(const QuantizedMatmul& work, std::int64_t index, std::int64_t blocks,
                float* zeros) {
  const int bits = work.how.bits;
  if (!work.zeros) {
    std::fill_n(zeros, blocks * strip, static_cast<float>(1 << (bits - 1)));
    return;
  }
  const DType dtype = work.zeros.dtype();
  const std::byte* from = work.zeros.data() + index * work.zeros.stride(0) * size_of(dtype);
  if (dtype != DType::u8) return load_accumulators(from, dtype, zeros, blocks * strip);
  for (std::int64_t block = 0; block < blocks; ++block) {
    const auto* line = reinterpret_cast<const std::uint8_t*>(from) + block * bits / 8 * strip;
    for (int j = 0; j < strip; j += width) {
      const auto bytes =
          hn::PromoteTo(di, hn::LoadU(hn::Rebind<std::uint8_t, decltype(di)>(), line + j));
      const auto zero =
          hn::And(hn::ShiftRightSame(bytes, block * bits % 8), hn::Set(di, (1 << bits) - 1));
      hn::Store(hn::ConvertTo(df, zero), df, zeros + block * strip + j);
    }
  }
}

void multiply_strip(const QuantizedMatmul& work, std::int64_t index) {
  const std::int64_t blocks = work.scales.shape(1);
  const Scratch scratch{blocks * strip * 4, blocks * strip * 4, max_rows * strip * 4};
  const std::int64_t scale_size = size_of(work.scales.dtype());
  const std::byte* scales = work.scales.data() + index * blocks * strip * scale_size;
  load_accumulators(scales, work.scales.dtype(), scratch.region(0), blocks * strip);
  load_zeros(work, index, blocks, scratch.region<float>(1));
  Tile tile{work.a.data<float>(),
            work.a.shape(1),
            work.weights.data<std::int32_t>() + index * work.weights.shape(1) * strip,
            scratch.region<float>(0),
            scratch.region<float>(1),
            blocks,
            work.how.block,
            scratch.region<float>(2),
            scales + blocks * strip * scale_size,
            scale_size};

  const Tensor& out = work.out;
  const std::int64_t column = index * strip;
  const std::int64_t columns = std::min(strip, out.shape(1) - column);
  for (std::int64_t row = 0; row < out.shape(0);) {
    const int rows = out.shape(0) - row >= max_rows ? max_rows : 1;
    const auto multiply = std::array{multiply_tile<1>, multiply_tile<max_rows>}[rows > 1];
    multiply(tile, work.how.bits, columns);
    for (int r = 0; r < rows; ++r, ++row, tile.a += tile.a_stride) {
      store_accumulators(
          tile.sums + r * strip, work.bias ? work.bias.data<float>() + column : nullptr,
          out.data() + (row * out.shape(1) + column) * size_of(out.dtype()), out.dtype(), columns);
    }
  }
}

}  // namespace

void quantized_matmul(const QuantizedMatmul& work) {
  const double cycles = static_cast<double>(work.a.size() + 2 * work.how.k) * work.how.n / 24;
  parallel_for(work.weights.shape(0), cycles, [&](std::int64_t index, std::int64_t end) {
    for (; index < end; ++index) multiply_strip(work, index);
  });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_quantized_kernels(Backend& backend) {
  backend.add<primitive::QuantizedMatmul>({"quantized.strips",
                                           "weights stay packed until they are in registers",
                                           ANYBF16_FOR_ACTIVE_TARGET(quantized_matmul)});
}

}  // namespace anybf16::cpu
#endif
