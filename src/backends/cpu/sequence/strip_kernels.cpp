#include "backends/cpu/sequence/strip_kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backends/cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/sequence/strip_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/product/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

constexpr int columns = primitive::KeyBlock::strip_columns;
constexpr int max_rows = std::min(max_tile_rows, sum_registers / 2);
constexpr int prefetched_lines = 32;

/// Vector `v` of a line of bf16, as f32. A word holds two neighbouring columns, so an even vector
/// has the even columns of one load, and the next has the odd ones.
HWY_INLINE Words widened(const Bf16Bits* line, int v) {
  const Words both = hn::BitCast(du, hn::Load(dh, line + v / 2 * 2 * width));
  return v % 2 == 0 ? hn::ShiftLeft<16>(both) : hn::And(both, hn::Set(du, 0xffff0000));
}

template <int rows>
void multiply_rows(const StripProduct& shared) {
  constexpr int vectors =
      std::min<int>(columns / width, 2 * std::bit_floor<unsigned>(max_rows / rows));
  const StripProduct p = shared;  // A copy that the stores cannot alias.
  for (int column = 0; column < columns; column += vectors * width) {
    Floats chains[rows][vectors];
    clear(chains);
    const Bf16Bits* line = p.right + column;
    const float* terms = p.left;
    const auto left = [&](int r, int /*i*/) HWY_ATTR { return terms[r * p.left_stride]; };
    for (; terms != p.left + p.terms; ++terms, line += columns) {
      hwy::Prefetch(line + prefetched_lines * columns);
      add_outer_product<Form::pairs>(chains, left, 0,
                                     [&](int v) HWY_ATTR { return widened(line, v); });
      HWY_FENCE;
    }
    // A hidden value must not count even as zero times itself: it may be infinite.
    for (std::int64_t i = p.terms; p.ends != nullptr && i < p.ends[rows - 1];
         ++i, ++terms, line += columns) {
      HWY_UNROLL(24)
      for (int j = 0; j < rows * vectors; ++j) {
        Floats& chain = chains[j / vectors][j % vectors];
        if (i >= p.ends[j / vectors]) continue;
        chain = multiply_add<Form::pairs>(hn::Set(df, left(j / vectors, 0)),
                                          hn::BitCast(df, widened(line, j % vectors)), chain);
      }
    }
    HWY_UNROLL(24)
    for (int j = 0; j < rows * vectors; ++j) {
      const int v = j % vectors;
      const Floats even = chains[j / vectors][v / 2 * 2];
      const Floats odd = chains[j / vectors][v / 2 * 2 + 1];
      const Floats chain = v % 2 == 0 ? hn::InterleaveWholeLower(df, even, odd)
                                      : hn::InterleaveWholeUpper(df, even, odd);
      float* sum = p.sums + j / vectors * p.sums_stride + column + v * width;
      hn::Store(p.fresh ? chain : hn::Add(hn::Load(df, sum), chain), df, sum);
    }
  }
}

void multiply(const StripProduct& product) {
  static constexpr auto by_rows = []<int... r>(std::integer_sequence<int, r...>) {
    return std::array{multiply_rows<r + 1>...};
  }(std::make_integer_sequence<int, max_rows>());
  by_rows[product.rows - 1](product);
}

}  // namespace

StripKernels make_strip_kernels() { return {max_rows, multiply}; }

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

const StripKernels& strip_kernels() {
  static const StripKernels kernels = ANYBF16_FOR_ACTIVE_TARGET(make_strip_kernels)();
  return kernels;
}

}  // namespace anybf16::cpu
#endif
