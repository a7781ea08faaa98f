// Products of 16-bit integers, two terms to an instruction. The left operand is read where it lies.
#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/integer_product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::IntegerMatmul;

constexpr hn::ScalableTag<std::int32_t> d_sums;
constexpr hn::ScalableTag<std::int16_t> d_terms;
using Sums = hn::Vec<decltype(d_sums)>;
using Terms = hn::Vec<decltype(d_terms)>;
constexpr int sum_lanes = hn::MaxLanes(d_sums);
constexpr int panel_vectors = IntegerMatmul::panel_columns / sum_lanes;
constexpr int most_rows = panel_vectors == 1 ? 12 : 6;

/// On x86 this is assembly, since GCC would spill the sums.
HWY_INLINE Sums with_pairs(Terms left, Terms right, Sums sums) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  decltype(sums.raw) products;
  asm("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
      : "+v"(sums.raw), "=&v"(products)
      : "v"(left.raw), "v"(right.raw));
  return sums;
#else
  return hn::Add(sums, hn::WidenMulPairwiseAdd(d_sums, left, right));
#endif
}

/// A few rows by one panel. The terms of a row are runs, at `offsets` from its start.
struct IntegerTile {
  const std::int16_t* const* starts;
  std::span<const std::int64_t> offsets;
  std::int64_t run;
  const std::int16_t* panel;
  std::int32_t* out;
  std::int64_t out_stride;
  std::int64_t columns;
};

template <int rows>
HWY_NOINLINE void multiply_integer_tile(const IntegerTile& tile) {
  Sums sums[rows][panel_vectors];
  const std::int16_t* starts[rows];
  HWY_UNROLL(12)
  for (int r = 0; r < rows; ++r) {
    starts[r] = tile.starts[r];
    HWY_UNROLL(4)
    for (int v = 0; v < panel_vectors; ++v) sums[r][v] = hn::Zero(d_sums);
  }
  const std::int16_t* panel = tile.panel;
  const std::int64_t run = tile.run;
  for (const std::int64_t offset : tile.offsets) {
    std::int64_t term = offset;
    do {
      Terms right[panel_vectors];
      HWY_UNROLL(4)
      for (int v = 0; v < panel_vectors; ++v)
        right[v] = hn::LoadU(d_terms, panel + 2 * v * sum_lanes);
      HWY_UNROLL(12)
      for (int r = 0; r < rows; ++r) {
        std::int32_t pair;
        std::memcpy(&pair, starts[r] + term, sizeof pair);
        const Terms left = hn::BitCast(d_terms, hn::Set(d_sums, pair));
        HWY_UNROLL(4)
        for (int v = 0; v < panel_vectors; ++v) sums[r][v] = with_pairs(left, right[v], sums[r][v]);
      }
      panel += 2 * IntegerMatmul::panel_columns;
    } while ((term += 2) != offset + run);
  }
  alignas(64) std::int32_t results[rows][IntegerMatmul::panel_columns];
  const bool is_whole = tile.columns >= IntegerMatmul::panel_columns;
  HWY_UNROLL(12)
  for (int r = 0; r < rows; ++r) {
    std::int32_t* to = is_whole ? tile.out + r * tile.out_stride : results[r];
    HWY_UNROLL(4)
    for (int v = 0; v < panel_vectors; ++v) hn::StoreU(sums[r][v], d_sums, to + v * sum_lanes);
  }
  for (int r = 0; r < rows && !is_whole; ++r)
    std::copy_n(results[r], tile.columns, tile.out + r * tile.out_stride);
}

/// Of element `index` of the axes [first, end) of `x`.
std::int64_t offset_in(const Tensor& x, int first, int end, std::int64_t index) {
  std::int64_t offset = 0;
  for (int axis = end - 1; axis >= first; index /= x.shape()[axis--])
    offset += index % x.shape()[axis] * x.strides()[axis];
  return offset;
}

void multiply_integers(const IntegerMatmul& work) {
  static constexpr auto by_rows = []<int... r>(std::integer_sequence<int, r...>) {
    return std::array{multiply_integer_tile<r + 1>...};
  }(std::make_integer_sequence<int, most_rows>());
  // A task's rows stay in the L2 cache, while it takes them across some panels.
  constexpr std::int64_t task_rows = 48;
  constexpr std::int64_t task_panels = 4;
  constexpr double terms_in_a_cycle = 32;

  const Tensor& left = work.left;
  const std::int64_t rows = work.out.shape(0);
  const std::int64_t panels = work.right.shape(0);
  std::vector<std::int64_t> offsets(left.size() / rows / left.shape(-1));
  for (std::int64_t i = 0; i < std::ssize(offsets); ++i)
    offsets[i] = offset_in(left, work.row_axes, left.rank() - 1, i);

  const std::int64_t row_tasks = ceil_div(panels, task_panels);
  const auto run_task = [&](std::int64_t task) {
    const std::int64_t first_row = task / row_tasks * task_rows;
    const std::int64_t count = std::min(task_rows, rows - first_row);
    const std::int16_t* starts[task_rows];
    for (std::int64_t r = 0; r < count; ++r)
      starts[r] = left.data<std::int16_t>() + offset_in(left, 0, work.row_axes, first_row + r);
    const std::int64_t first_panel = task % row_tasks * task_panels;
    for (std::int64_t panel = first_panel; panel < std::min(panels, first_panel + task_panels);
         ++panel) {
      const std::int64_t column = panel * IntegerMatmul::panel_columns;
      for (std::int64_t r = 0; r < count; r += most_rows) {
        by_rows[std::min<std::int64_t>(most_rows, count - r) - 1](
            {starts + r, offsets, left.shape(-1),
             work.right.data<std::int16_t>() + panel * work.right.stride(0),
             work.out.data<std::int32_t>() + (first_row + r) * work.out.stride(0) + column,
             work.out.stride(0), work.out.shape(1) - column});
      }
    }
  };
  const double cycles = static_cast<double>(rows) * work.right.size() / terms_in_a_cycle;
  parallel_for(ceil_div(rows, task_rows) * row_tasks, cycles,
               [&](std::int64_t task, std::int64_t end) {
                 for (; task < end; ++task) run_task(task);
               });
}

}  // namespace

auto integer_kernel() { return multiply_integers; }

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_integer_product_kernels(Backend& backend) {
  backend.add<primitive::IntegerMatmul>({"product.integers", "one instruction takes two terms",
                                         ANYBF16_FOR_ACTIVE_TARGET(integer_kernel)()});
}

}  // namespace anybf16::cpu
#endif
