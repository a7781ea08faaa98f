#include "backends/cpu/product/tile_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/tile_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/product/tiles-inl.h"
#include "backends/cpu/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

// Packing.

/// Tracks the least nonzero magnitude among pairs of bf16, which only the native dot product needs.
class LeastExponent {
 public:
  HWY_INLINE LeastExponent() : least_(hn::Set(dh, 0xffff)) {}

  HWY_INLINE Words see(Words pairs) {
    if constexpr (HWY_TARGET != HWY_AVX3) return pairs;
    // Doubling drops the sign, and taking one away then sends zero to the far end.
    const auto halves = hn::BitCast(dh, pairs);
    least_ = hn::Min(least_, hn::Sub(hn::Add(halves, halves), hn::Set(dh, 1)));
    return pairs;
  }

  HWY_INLINE int get() const { return (hn::ReduceMin(dh, least_) + 1) >> 8; }

 private:
  hn::Vec<decltype(dh)> least_;
};

/// The words for the next steps of a row or column that is contiguous along k.
template <class T>
HWY_INLINE Words load_steps(const T* from, std::int64_t available) {
  const hn::ScalableTag<T> d;
  const auto terms = load(d, from, available);
  return hn::BitCast(du, sizeof(T) == 2 ? hn::Reverse2(d, terms) : terms);
}

/// The words for one step of neighbouring columns. `more` is whether the next k exists.
template <class T>
HWY_INLINE Words load_columns(const T* from, std::int64_t k_stride, bool more,
                              std::int64_t available) {
  if constexpr (sizeof(T) == 2) {
    const hn::Rebind<T, decltype(du)> d;
    const Words high = hn::ShiftLeft<16>(hn::PromoteTo(du, load(d, from, available)));
    return more ? hn::Or(high, hn::PromoteTo(du, load(d, from + k_stride, available))) : high;
  } else {
    return load(du, from, available);
  }
}

/// The words for `width` steps of `width` columns, from a block that is contiguous along k.
template <class T>
HWY_INLINE void load_square(const Block& from, std::int64_t step, std::int64_t column,
                            Words (&square)[width]) {
  constexpr std::int64_t per_word = sizeof(T) == 2 ? 2 : 1;
  const T* corner =
      reinterpret_cast<const T*>(from.data) + column * from.n_stride + step * per_word;
  const std::int64_t available = from.k - step * per_word;
  if (HWY_LIKELY(column + width <= from.n && available >= width * per_word)) {
    // Memory is slow to serve so many short streams, so fetch the next panel into L2 meanwhile: in
    // address order if its columns follow each other.
    const bool adjacent = from.n_stride == from.k;
    const T* ahead =
        corner + panel_columns * from.n_stride + (adjacent ? (width - 1) * step * per_word : 0);
    const std::int64_t ahead_stride = adjacent ? width * per_word : from.n_stride;
    HWY_UNROLL(16)
    for (int i = 0; i < width; ++i) {
      square[i] = load_steps(corner + i * from.n_stride, width * per_word);
      __builtin_prefetch(ahead + i * ahead_stride, 0, 2);
    }
  } else {
    Words edge[width];
    for (int i = 0; i < width; ++i) {
      edge[i] =
          column + i < from.n ? load_steps(corner + i * from.n_stride, available) : hn::Zero(du);
    }
    HWY_UNROLL(16)
    for (int i = 0; i < width; ++i) square[i] = edge[i];
  }
  transpose(du, square);
}

template <class T>
int pack_right(const Block& shared, Panels to) {
  constexpr std::int64_t per_word = sizeof(T) == 2 ? 2 : 1;
  const Block from = shared;  // A copy that the stores cannot alias.
  const auto* data = reinterpret_cast<const T*>(from.data);
  const std::int64_t steps = ceil_div(from.k, per_word);
  const std::int64_t padded = round_up(from.n, column_multiple);
  LeastExponent least;

  if (from.n_stride == 1) {
    for (std::int64_t step = 0; step < steps; ++step) {
      const T* row = data + step * per_word * from.k_stride;
      const bool more = step * per_word + 1 < from.k;
      for (std::int64_t j = 0; j < padded; j += width) {
        hwy::Prefetch(row + j + 8 * from.k_stride);
        if (per_word == 2) hwy::Prefetch(row + j + 9 * from.k_stride);
        const Words words =
            j < from.n ? load_columns(row + j, from.k_stride, more, from.n - j) : hn::Zero(du);
        hn::Store(least.see(words), du, to.at(step, j));
      }
    }
    return least.get();
  }

  for (std::int64_t j = 0; j < padded; j += width) {
    for (std::int64_t step = 0; step < steps; step += width) {
      Words square[width];
      load_square<T>(from, step, j, square);
      HWY_UNROLL(16)
      for (int i = 0; i < width; ++i) {
        if (step + i < steps) hn::Store(least.see(square[i]), du, to.at(step + i, j));
      }
    }
  }
  return least.get();
}

int pack_left_pairs(const std::byte* const* rows, int count, std::int64_t k, Word* to) {
  LeastExponent least;
  for (int r = 0; r < count; ++r) {
    const auto* row = reinterpret_cast<const Bf16Bits*>(rows[r]);
    const auto word_of = [&](std::uint64_t i) {
      return to + (i / contraction_block * tile_rows + r) * row_words + i % contraction_block / 2;
    };
    for (std::int64_t i = 0; i < k; i += 2 * width) {
      hn::Store(least.see(load_steps(row + i, k - i)), du, word_of(i));
    }
    // The right operand is padded with +0, and adding -0 leaves every sum as it is.
    if (k % 2 != 0) *word_of(k - 1) |= 0x8000;
  }
  return least.get();
}

template <class Stored>
void pack_left_widened(const std::byte* const* rows, int count, std::int64_t k, Word* to) {
  for (int r = 0; r < count; ++r) {
    const auto* row = reinterpret_cast<const Stored*>(rows[r]);
    for (std::int64_t first = 0; first < k; first += contraction_block) {
      const std::int64_t terms = std::min(contraction_block, k - first);
      auto* out =
          reinterpret_cast<float*>(to) + (first / contraction_block * tile_rows + r) * row_words;
      std::int64_t i = 0;
      HWY_UNROLL(4)
      for (; i + width <= terms; i += width)
        hn::Store(load_wide(df, row + first + i, width), df, out + i);
      hn::Store(load_wide(df, row + first + i, terms - i), df, out + i);
      out[terms] = -0.0f;
    }
  }
}

template <bool as_pairs>
int convert_runs(const StridedBytes& shared, std::byte* to, std::int64_t stride) {
  const StridedBytes from = shared;
  const std::int64_t length = from.bytes / 2;
  LeastExponent least;
  for (std::int64_t run = 0; run < from.count; ++run, to += stride) {
    const auto* terms = reinterpret_cast<const Bf16Bits*>(from.start + run * from.stride);
    for (std::int64_t i = 0; i < length; i += as_pairs ? 2 * width : width) {
      const std::int64_t left = length - i;
      if constexpr (as_pairs) {
        store(least.see(load_steps(terms + i, left)), du, reinterpret_cast<Word*>(to) + i / 2,
              left / 2);
      } else {
        store(load_wide(df, terms + i, left), df, reinterpret_cast<float*>(to) + i, left);
      }
    }
  }
  return least.get();
}

// Multiplying.

template <Form form, int rows, int vectors>
HWY_NOINLINE void multiply_tile(const TileProduct& tile, std::int64_t column) {
  constexpr std::int64_t per_step = form == Form::floats ? 1 : 2;
  Panels right{tile.right.at(0, column), tile.right.stride};
  for (std::int64_t first = 0; first < tile.k; first += contraction_block) {
    if (tile.prefetcher != nullptr) tile.prefetcher->advance();
    Floats chains[rows][vectors];
    clear(chains);

    const float* left = left_block(tile, first);
    const std::int64_t steps = ceil_div(std::min(contraction_block, tile.k - first), per_step);
    const Word* const end = right.words + steps * panel_columns;
    const auto words = [&](int v) HWY_ATTR { return hn::Load(du, right.at(0, v * width)); };
    do {
      add_step<form>(chains, PackedLeft{left}, words);
      left += form == Form::pairs ? 2 : 1;
      right.words += panel_columns;
    } while (right.words != end);
    add_block(tile, first, column, chains);
  }
}

template <Form form, int rows, int vectors>
HWY_NOINLINE void multiply_tile(const TileProduct& tile, std::int64_t column,
                                const IndexedRows& indexed) {
  constexpr std::int64_t size = form == Form::dot ? 2 : 4;
  const std::byte* starts[rows];
  std::copy_n(indexed.starts, rows, starts);
  const std::int32_t* offsets = indexed.offsets;
  const auto left = [&](int r, int i) HWY_ATTR {
    float word;
    std::memcpy(&word, starts[r] + offsets[i] * size, sizeof word);
    return word;
  };
  Panels right{tile.right.at(0, column), tile.right.stride};
  const auto words = [&](int v) HWY_ATTR { return hn::Load(du, right.at(0, v * width)); };
  for (std::int64_t first = 0; first < tile.k; first += contraction_block) {
    if (tile.prefetcher != nullptr) tile.prefetcher->advance();
    Floats chains[rows][vectors];
    clear(chains);
    const std::int64_t terms = std::min(contraction_block, tile.k - first);
    const std::int32_t* const end = offsets + terms / 2 * 2;
    for (; offsets != end; offsets += 2, right.words += panel_columns)
      add_step<form>(chains, left, words);
    if (form == Form::pairs && terms % 2 != 0) add_high_halves(chains, left, words);
    add_block(tile, first, column, chains);
  }
}

/// Indexed rows are seldom few.
template <Form form, int rows, class... Indexed>
void multiply_rows(const TileProduct& tile, const Indexed&... left) {
  constexpr int vectors = sizeof...(left) > 0 ? tile_vectors : vectors_for(rows);
  std::int64_t column = 0;
  for (; column + vectors * width <= tile.columns; column += vectors * width)
    multiply_tile<form, rows, vectors>(tile, column, left...);
  for (; column + tile_vectors * width <= tile.columns; column += tile_vectors * width)
    multiply_tile<form, rows, tile_vectors>(tile, column, left...);
  if (column < tile.columns)
    multiply_tile<form, rows, panel_columns / width>(tile, column, left...);
}

template <Form form, class... Indexed>
void multiply(const TileProduct& tile, const Indexed&... left) {
  using Kernel = void (*)(const TileProduct&, const Indexed&...);
  static constexpr auto by_rows = []<int... r>(std::integer_sequence<int, r...>) {
    return std::array<Kernel, tile_rows>{multiply_rows<form, r + 1, Indexed...>...};
  }(std::make_integer_sequence<int, tile_rows>());
  by_rows[tile.rows - 1](tile, left...);
}

/// Transposes in registers what packing would store and load again.
template <class T, int rows>
void multiply_unpacked_rows(const TileProduct& tile, const Block& shared) {
  constexpr std::int64_t per_word = sizeof(T) == 2 ? 2 : 1;
  constexpr Form form = per_word == 2 ? Form::pairs : Form::floats;
  constexpr int sides = panel_columns / width;
  const Block right = shared;
  for (std::int64_t column = 0; column < tile.columns; column += panel_columns) {
    for (std::int64_t first = 0; first < tile.k; first += contraction_block) {
      Floats chains[sides][rows][1];
      for (auto& side : chains) clear(side);
      const std::int64_t steps = ceil_div(std::min(contraction_block, tile.k - first), per_word);
      for (std::int64_t step = 0; step < steps; step += width) {
        const float* left = left_block(tile, first) + per_word * step;
        HWY_UNROLL(2)
        for (int side = 0; side < sides; ++side) {
          Words square[width];
          load_square<T>(right, first / per_word + step, column + side * width, square);
          HWY_UNROLL(16)
          for (int i = 0; i < width; ++i) {
            if (step + i >= steps) break;
            add_step<form>(chains[side], PackedLeft{left + per_word * i},
                           [&](int) HWY_ATTR { return square[i]; });
          }
        }
      }
      for (int side = 0; side < sides; ++side)
        add_block(tile, first, column + side * width, chains[side]);
    }
  }
}

template <class T>
void multiply_unpacked(const TileProduct& tile, const Block& right) {
  static_assert(max_unpacked_rows == 2);
  tile.rows == 1 ? multiply_unpacked_rows<T, 1>(tile, right)
                 : multiply_unpacked_rows<T, 2>(tile, right);
}

void finish(const TileResult& shared) {
  const TileResult tile = shared;  // A copy that the stores cannot alias.
  for (int r = 0; r < tile.rows; ++r) {
    float* sums = tile.sums + r * tile.sums_stride;
    std::byte* out = tile.out + r * tile.out_stride * size_of(tile.dtype);
    const auto result = [&](std::int64_t j, std::int64_t available) HWY_ATTR {
      const Floats sum = hn::Load(df, sums + j);
      return tile.bias != nullptr ? hn::Add(sum, load(df, tile.bias + j, available)) : sum;
    };
    if (tile.dtype == DType::bf16) {
      store_rounded(reinterpret_cast<Bf16Bits*>(out), tile.columns, result);
    } else if (tile.dtype == DType::f32) {
      store_rounded(reinterpret_cast<float*>(out), tile.columns, result);
    } else {
      store_accumulators(sums, tile.bias, out, tile.dtype, tile.columns);
    }
  }
}

void pack_floats(const Block& from, Panels to) { pack_right<Word>(from, to); }

}  // namespace

TileKernels make_tile_kernels() {
  TileKernels kernels{tile_rows,
                      tile_vectors * width,
                      pack_floats,
                      pack_right<Bf16Bits>,
                      pack_left_pairs,
                      pack_left_widened<Bf16Bits>,
                      pack_left_widened<float>,
                      convert_runs<true>,
                      convert_runs<false>,
                      multiply<Form::floats>,
                      multiply<Form::pairs>,
                      multiply_unpacked<Bf16Bits>,
                      multiply_unpacked<Word>,
                      nullptr,
                      multiply<Form::pairs, IndexedRows>,
                      nullptr,
                      finish};
#if HWY_TARGET == HWY_AVX3
  // On Intel's cores the instruction is no faster than the two FMAs that it replaces.
  if (__builtin_cpu_supports("avx512bf16") && __builtin_cpu_is("amd")) {
    kernels.dot_pairs = multiply<Form::dot>;
    kernels.dot_indexed = multiply<Form::dot, IndexedRows>;
  }
#endif
  return kernels;
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

const TileKernels& tile_kernels() {
  static const TileKernels kernels = ANYBF16_FOR_ACTIVE_TARGET(make_tile_kernels)();
  return kernels;
}

TileMultiply pack_left(const LeftRows& left, const RightForm& right, std::uint32_t* to) {
  const auto [rows, count, terms, dtype] = left;
  const auto [right_exponent, dot] = right;
  const TileKernels& kernels = tile_kernels();
  if (dot && right_exponent &&
      dot_is_exact(kernels.pack_left_pairs(rows, count, terms, to), *right_exponent)) {
    return kernels.dot_pairs;
  }
  if (dtype == DType::bf16) kernels.pack_left_widened(rows, count, terms, to);
  if (dtype == DType::f32) kernels.pack_left_floats(rows, count, terms, to);
  for (std::int64_t first = 0; first < terms && dtype == DType::f16; first += contraction_block) {
    const std::int64_t length = std::min(contraction_block, terms - first);
    for (int r = 0; r < count; ++r) {
      load_accumulators(rows[r] + first * size_of(dtype), dtype, to + r * row_words, length);
      to[r * row_words + length] = std::bit_cast<std::uint32_t>(-0.0f);
    }
    to += kernels.tile_rows * row_words;
  }
  return right_exponent ? kernels.multiply_pairs : kernels.multiply_floats;
}

std::int64_t left_bytes(std::int64_t terms) {
  return ceil_div(terms, contraction_block) * tile_kernels().tile_rows * row_words * 4;
}

}  // namespace anybf16::cpu
#endif
