#include "backends/cpu/product/quantized_kernels.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/quantized_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/product/quantized_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

constexpr int chain_vectors = 4;
constexpr int max_rows = HWY_TARGET == HWY_EMU128 ? 1 : HWY_REGISTERS / 8;

// A level becomes a float with no shift and no conversion. A mask keeps it where it lies in the
// significand, under the exponent at which its lowest bit is worth 1:
//
//   word | exponent_bits    x 11111111 xxxxxxxxxxx 0101 xxxxxxxx
//   mask_of(8)              0 10001110 00000000000 1111 00000000
//   the float               2^15 + 5, from which one subtraction takes 2^15 and the zero point.
//
// That serves the low half of a word. The high half is shifted down once.
constexpr int half_bits = 16;
/// Volatile, or the compiler would set these bits again after each mask.
volatile const Word exponent_bits = 0x7f800000;

constexpr float offset_of(int shift) { return static_cast<float>(1 << (23 - shift)); }

template <int bits>
constexpr Word mask_of(int shift) {
  return (127u + 23 - shift) << 23 | ((1u << bits) - 1) << shift;
}

HWY_INLINE Words load_half(const Word* words, int half, Words exponent) {
  const Words both = hn::LoadU(du, words);
  return hn::Or(half == 0 ? both : hn::ShiftRight<half_bits>(both), exponent);
}

/// The zero points of one block, for `vectors` vectors of columns. With `are_floats` they need not
/// be integers, and so cannot be added to the offsets.
template <int bits, int vectors, bool are_floats>
class Zeros {
 public:
  static constexpr int per_half = half_bits / bits;

  HWY_INLINE Zeros(const Blocks& blocks, std::int64_t block, std::int64_t column) {
    const auto [stored, shift] = blocks.zeros_of(block, bits);
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      const std::int64_t at = column + v * width;
      const Floats zero = are_floats ? hn::Load(df, reinterpret_cast<const float*>(blocks.zeros) +
                                                        block * strip_columns + at)
                                     : load_zeros<bits>(stored, shift, at);
      HWY_UNROLL(4)
      for (int i = 0; i < per_half; ++i)
        values_[i][v] = are_floats ? zero : hn::Add(zero, hn::Set(df, offset_of(i * bits)));
    }
  }

  /// Level `i` of the half words of vector `v`, less its zero point.
  HWY_INLINE Floats weight(Words half, int i, int v) const {
    const Floats level = hn::BitCast(df, hn::And(half, hn::Set(du, mask_of<bits>(i * bits))));
    return hn::Sub(are_floats ? hn::Sub(level, hn::Set(df, offset_of(i * bits))) : level,
                   values_[i][v]);
  }

 private:
  Floats values_[per_half][vectors];
};

/// Like `clear`. In a short loop, GCC would keep a register for zero and spill a chain.
template <int rows, int vectors>
HWY_INLINE void start_chains(Floats (&chains)[rows][vectors]) {
#if HWY_TARGET == HWY_AVX2
  HWY_UNROLL(12)
  for (int i = 0; i < rows * vectors; ++i)
    asm volatile("vxorps %0, %0, %0" : "=x"(chains[i / vectors][i % vectors].raw));
#else
  clear(chains);
#endif
}

/// Scales a block's chains, and adds them to `sums`.
template <int rows, int vectors>
HWY_INLINE void add_scaled(const Floats (&chains)[rows][vectors], const float* scales, float* sums,
                           std::int64_t stride) {
  Floats factors[vectors];
  HWY_UNROLL(4)
  for (int v = 0; v < vectors; ++v) factors[v] = hn::Load(df, scales + v * width);
  HWY_UNROLL(12)
  for (int r = 0; r < rows; ++r, sums += stride) {
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      const Floats total = hn::Load(df, sums + v * width);
      hn::Store(fused_multiply_add(chains[r][v], factors[v], total), df, sums + v * width);
    }
  }
}

/// The weights go from memory to the FMAs without leaving the registers. `row` is the tile's first
/// to take, and `sums` its first sum in this strip.
template <int bits, bool float_zeros, int rows>
HWY_NOINLINE void multiply_rows(const TileProduct& tile, const Blocks& shared, const float* scales,
                                int row, float* sums, std::int64_t columns) {
  constexpr int per_half = half_bits / bits;
  constexpr std::int64_t prefetched_lines = 16;
  const Blocks right = shared;  // A copy that the stores cannot alias.
  const Words exponent = hn::Set(du, Word{exponent_bits});
  const std::int64_t run = std::min(right.length, contraction_block);
  for (std::int64_t block = 0; block < right.count; ++block) {
    const std::int64_t start = block * right.length;
    right.prefetch_next_strip(block);
    for (std::int64_t column = 0; column < columns; column += chain_vectors * width) {
      const Zeros<bits, chain_vectors, float_zeros> zeros(right, block, column);
      const Word* words = right.words + start / (2 * per_half) * strip_columns + column;
      Floats chains[rows][chain_vectors];
      start_chains(chains);
      for (std::uint64_t first = start; std::cmp_less(first, start + right.length); first += run) {
        const float* left = left_block(tile, first) + row * row_words + first % contraction_block;
        for (const float* end = left + run; left != end; words += strip_columns) {
          HWY_UNROLL(4)
          for (int line = 0; line < chain_vectors * width; line += 16)
            hwy::Prefetch(words + prefetched_lines * strip_columns + line);
          HWY_UNROLL(2)
          for (int half = 0; half < 2; ++half, left += per_half) {
            Words halves[chain_vectors];
            HWY_UNROLL(4)
            for (int v = 0; v < chain_vectors; ++v)
              halves[v] = load_half(words + v * width, half, exponent);
            HWY_UNROLL(4)
            for (int i = 0; i < per_half; ++i) {
              add_outer_product<Form::floats>(chains, PackedLeft{left}, i, [&](int v) HWY_ATTR {
                return zeros.weight(halves[v], i, v);
              });
            }
          }
        }
      }
      add_scaled(chains, scales + block * strip_columns + column, sums + column, tile.sums_stride);
    }
  }
}

template <int bits, bool float_zeros>
void multiply_strip(const TileProduct& tile, const Blocks& right, const float* scales,
                    std::int64_t column) {
  float* sums = tile.sums + column;
  const std::int64_t columns = std::min(strip_columns, tile.columns - column);
  int row = 0;
  for (; row + max_rows <= tile.rows; row += max_rows)
    multiply_rows<bits, float_zeros, max_rows>(tile, right, scales, row,
                                               sums + row * tile.sums_stride, columns);
  for (; row < tile.rows; ++row)
    multiply_rows<bits, float_zeros, 1>(tile, right, scales, row, sums + row * tile.sums_stride,
                                        columns);
}

void multiply(const TileProduct& tile, const QuantizedStrip& strip, std::int64_t column) {
  Blocks right(strip);
  const Tensor& zeros = strip.work.zeros;
  const bool float_zeros = zeros && zeros.dtype() != DType::u8;
  const std::int64_t bytes = right.count * strip_columns * 4;
  const Scratch scratch{bytes, float_zeros ? bytes : 0};
  right.widen(strip.work.scales, strip.index, scratch.region<float>(0));
  if (float_zeros) {
    right.widen(zeros, strip.index, scratch.region<float>(1));
    right.zeros = scratch.region(1);
  }
  start_sums(tile, tile.sums + column, strip_columns);
  static constexpr std::array kernels{multiply_strip<4, false>, multiply_strip<4, true>,
                                      multiply_strip<8, false>, multiply_strip<8, true>};
  kernels[(right.bits == 8 ? 2 : 0) + (float_zeros ? 1 : 0)](tile, right, scratch.region<float>(0),
                                                             column);
}

template <int bits>
void decode_blocks(const Blocks& shared, Panels to) {
  constexpr int per_half = half_bits / bits;
  const Blocks from = shared;
  const Words exponent = hn::Set(du, Word{exponent_bits});
  const std::int64_t lines = from.length / (2 * per_half);
  for (std::int64_t block = 0; block < from.count; ++block) {
    for (std::int64_t column = 0; column < strip_columns; column += width) {
      const Zeros<bits, 1, false> zeros(from, block, column);
      const Word* words = from.words + block * lines * strip_columns + column;
      Word* pairs = to.at(block * from.length / 2, column);
      for (std::int64_t line = 0; line < lines; ++line, words += strip_columns) {
        HWY_UNROLL(4)
        for (int i = 0; i < 2 * per_half; i += 2, pairs += panel_columns) {
          const Words half = load_half(words, i / per_half, exponent);
          const Words early = hn::BitCast(du, zeros.weight(half, i % per_half, 0));
          const Words late = hn::BitCast(du, zeros.weight(half, i % per_half + 1, 0));
          hn::Store(hn::Or(early, hn::ShiftRight<16>(late)), du, pairs);
        }
      }
    }
  }
}

void decode(const QuantizedStrip& strip, Panels to, float* scales) {
  const Blocks from(strip);
  from.widen(strip.work.scales, strip.index, scales);
  from.bits == 4 ? decode_blocks<4>(from, to) : decode_blocks<8>(from, to);
}

template <Form form, int rows>
HWY_NOINLINE void multiply_decoded_rows(const TileProduct& shared, const BlockScales& of_blocks) {
  constexpr std::int64_t terms_per_word = form == Form::dot ? 2 : 1;
  const TileProduct tile = shared;
  const std::int64_t length = of_blocks.block;
  for (std::int64_t column = 0; column < tile.columns; column += tile_vectors * width) {
    const float* scales = of_blocks.values +
                          column / strip_columns * (tile.k / length) * strip_columns +
                          column % strip_columns;
    Panels right{tile.right.at(0, column), tile.right.stride};
    const auto words = [&](int v) HWY_ATTR { return hn::Load(du, right.at(0, v * width)); };
    for (std::int64_t first = 0; first < tile.k; first += contraction_block) {
      if (tile.prefetcher != nullptr) tile.prefetcher->advance();
      const float* left = left_block(tile, first);
      const std::int64_t end = std::min(tile.k, first + contraction_block);
      for (std::int64_t term = first; term < end; term += length, scales += strip_columns) {
        Floats chains[rows][tile_vectors];
        start_chains(chains);
        const float* const last = left + length / terms_per_word;
        do {
          add_step<form>(chains, PackedLeft{left}, words);
          left += 2 / terms_per_word;
          right.words += panel_columns;
        } while (left != last);
        add_scaled(chains, scales, tile.sums + column, tile.sums_stride);
      }
    }
  }
}

template <Form form>
void multiply_decoded(const TileProduct& tile, const BlockScales& scales) {
  static constexpr auto by_rows = []<int... r>(std::integer_sequence<int, r...>) {
    return std::array{multiply_decoded_rows<form, r + 1>...};
  }(std::make_integer_sequence<int, tile_rows>());
  start_sums(tile, tile.sums, round_up(tile.columns, tile_vectors * width));
  by_rows[tile.rows - 1](tile, scales);
}

}  // namespace

QuantizedKernels make_quantized_kernels() {
  QuantizedKernels kernels{max_rows, multiply, decode, multiply_decoded<Form::pairs>, nullptr};
#if HWY_TARGET == HWY_AVX3
  kernels.dot_decoded = multiply_decoded<Form::dot>;
#endif
  return kernels;
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

const QuantizedKernels& quantized_kernels() {
  static const QuantizedKernels kernels = ANYBF16_FOR_ACTIVE_TARGET(make_quantized_kernels)();
  return kernels;
}

}  // namespace anybf16::cpu
#endif
