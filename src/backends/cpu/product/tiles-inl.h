// The steps of a register tile. Included once for each target.
#if defined(ANYBF16_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_TILES_INL_H
#undef ANYBF16_TILES_INL_H
#else
#define ANYBF16_TILES_INL_H
#endif

#include <bit>

#include "backends/cpu/product/tile_kernels.hpp"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {

using Word = std::uint32_t;
constexpr hn::ScalableTag<float> df;
constexpr hn::ScalableTag<Word> du;
constexpr hn::ScalableTag<Bf16Bits> dh;
using Floats = hn::Vec<decltype(df)>;
using Words = hn::Vec<decltype(du)>;
constexpr int width = hn::MaxLanes(df);

// Three quarters of the registers hold sums.
constexpr int sum_registers = HWY_TARGET == HWY_EMU128 ? 8 : HWY_REGISTERS * 3 / 4;
constexpr int tile_vectors = std::max<int>(2, panel_columns / width);
constexpr int tile_rows = sum_registers / tile_vectors;
static_assert(tile_rows <= max_tile_rows && column_multiple % (tile_vectors * width) == 0);

/// With few rows a tile takes more columns, to keep enough independent FMAs in flight.
constexpr int vectors_for(int rows) {
  // Each row also takes a register for its left operand, and widening takes two.
  const unsigned fitting = std::min(sum_registers, HWY_REGISTERS - rows - 2) / rows;
  return std::clamp(static_cast<int>(std::bit_floor(fitting)), tile_vectors, 8);
}

enum class Form { floats, pairs, dot };

/// On x86 this is assembly. The intrinsic for the dot product would need a fourth copy of every
/// kernel in the library, and given the choice of FMA encodings, GCC spills sums.
template <Form form>
HWY_INLINE Floats multiply_add(Floats left, Floats right, Floats sum) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  auto raw = sum.raw;
  if constexpr (form == Form::dot) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(raw) : "v"(left.raw), "v"(right.raw));
  } else {
    asm("vfmadd231ps %2, %1, %0" : "+v"(raw) : "v"(left.raw), "v"(right.raw));
  }
  return {raw};
#else
  return fused_multiply_add(left, right, sum);
#endif
}

/// The terms of a packed left operand: `left(r, i)` is word i of row r.
struct PackedLeft {
  const float* words;

  HWY_INLINE float operator()(int r, int i) const { return words[r * row_words + i]; }
};

/// Adds the outer product of column i of `left` and the vectors `right(v)`.
template <Form form, int rows, int vectors, class Left, class Right>
HWY_INLINE void add_outer_product(Floats (&sums)[rows][vectors], const Left& left, int i,
                                  const Right& right) {
  HWY_UNROLL(24)
  for (int j = 0; j < rows * vectors; ++j) {
    // The shorter side varies fastest, and so is the one that stays in registers.
    const int r = rows < vectors ? j % rows : j / vectors;
    const int v = rows < vectors ? j / rows : j % vectors;
    sums[r][v] = multiply_add<form>(hn::Set(df, left(r, i)), hn::BitCast(df, right(v)), sums[r][v]);
  }
}

/// Not const, so that it is loaded after each fence. With 16 registers there is none to keep it in.
inline Word high_half = 0xffff0000;

/// One step of k, from the high halves of `right(v)`.
template <int rows, int vectors, class Left, class Right>
HWY_INLINE void add_high_halves(Floats (&sums)[rows][vectors], const Left& left,
                                const Right& right) {
  add_outer_product<Form::pairs>(sums, left, 0, [&](int v) HWY_ATTR {
    return hn::And(right(v), hn::Set(du, HWY_REGISTERS < 32 ? high_half : 0xffff0000));
  });
}

/// Two steps of k, from the halves of `right(v)`.
template <bool reloads = true, int rows, int vectors, class Left, class Right>
HWY_INLINE void add_pairs(Floats (&sums)[rows][vectors], const Left& left, const Right& right) {
  add_high_halves(sums, left, right);
  if (reloads && rows * vectors > 2)
    HWY_FENCE;  // Load the words again: there are no registers to keep them in.
  add_outer_product<Form::pairs>(sums, left, 1,
                                 [&](int v) HWY_ATTR { return hn::ShiftLeft<16>(right(v)); });
}

template <int rows, int vectors>
HWY_INLINE void clear(Floats (&chains)[rows][vectors]) {
  HWY_UNROLL(24)
  for (int i = 0; i < rows * vectors; ++i) chains[i / vectors][i % vectors] = hn::Zero(df);
}

/// One line of the panels.
template <Form form, class Chains, class Left, class Right>
HWY_INLINE void add_step(Chains& chains, const Left& left, const Right& right) {
  if constexpr (form == Form::pairs) {
    add_pairs(chains, left, right);
  } else {
    add_outer_product<form>(chains, left, 0, right);
  }
}

/// The left operand of the contraction block that starts at term `first`.
HWY_INLINE const float* left_block(const TileProduct& tile, std::int64_t first) {
  return reinterpret_cast<const float*>(tile.left) +
         first / contraction_block * tile_rows * row_words;
}

/// Adds that block's chains to the tile's sums.
template <int rows, int vectors>
HWY_INLINE void add_block(const TileProduct& tile, std::int64_t first, std::int64_t column,
                          const Floats (&chains)[rows][vectors]) {
  const bool replace = tile.fresh && first == 0;
  const std::int64_t stride = tile.sums_stride;
  float* row = tile.sums + column;
  HWY_UNROLL(12)
  for (int r = 0; r < rows; ++r, row += stride) {
    HWY_UNROLL(8)
    for (int v = 0; v < vectors; ++v) {
      float* sum = row + v * width;
      hn::Store(replace ? chains[r][v] : hn::Add(hn::Load(df, sum), chains[r][v]), df, sum);
    }
  }
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
