// A product that adds scaled rows of the right operand to sums that stay in cache.
#include <algorithm>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/product/product.hpp"
#include "backends/cpu/reduce/fold_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

constexpr int max_rows = 4;

void run_task(const Product& p, const Product::Item& item, std::int64_t row, std::int64_t column,
              std::int64_t columns) {
  const DType wide = accumulator_type(p.right_type);
  const int size = size_of(wide);
  const FoldKernel add_scaled = product_folds(p.right_type).scaled;
  const FoldKernel add = reduce_kernels(Op::add, wide).across_rows;
  const int rows = static_cast<int>(std::min<std::int64_t>(max_rows, p.m - row));
  const std::int64_t sums_bytes = round_up(columns * size, 64);
  const std::int64_t factor_bytes = contraction_block * size;
  const Scratch scratch{rows * sums_bytes, rows * sums_bytes, rows * factor_bytes,
                        rows * factor_bytes};
  std::byte* const totals = scratch.region(0);
  std::byte* const factors = scratch.region(2);
  // Long rows go a few at a time, since the prefetcher follows only so many streams.
  const std::int64_t depth = columns <= 256 ? contraction_block : 8;

  for (std::int64_t first = 0; first < p.k; first += contraction_block) {
    const std::int64_t terms = std::min(contraction_block, p.k - first);
    const std::byte* left[max_rows];
    p.find_rows(item, {row, rows, first, terms}, scratch.region(3), left);
    for (int r = 0; r < rows; ++r) {
      load_accumulators(left[r], p.left_type, factors + r * factor_bytes, terms);
    }
    const std::byte* right[contraction_block];
    for (std::int64_t i = 0; i < terms; ++i) {
      right[i] = item.right + ((first + i) * p.right_k_stride + column) * size_of(p.right_type);
    }

    std::byte* const sums = first == 0 ? totals : scratch.region(1);
    for (std::int64_t i = 0; i < terms; i += depth) {
      for (int r = 0; r < rows; ++r) {
        add_scaled({sums + r * sums_bytes, i == 0, right + i,
                    static_cast<int>(std::min(depth, terms - i)), columns,
                    factors + r * factor_bytes + i * size});
      }
    }
    for (int r = 0; r < rows && first > 0; ++r) {
      const std::byte* block = sums + r * sums_bytes;
      add({totals + r * sums_bytes, false, &block, 1, columns});
    }
  }

  for (int r = 0; r < rows; ++r) {
    store_accumulators(
        totals + r * sums_bytes, item.bias != nullptr ? item.bias + column * size : nullptr,
        item.out + ((row + r) * p.out_stride + column) * size_of(p.out_type), p.out_type, columns);
  }
}

}  // namespace

bool suits_streaming(std::int64_t rows, const Tensor& right) {
  const bool is_large = right.size() > (32 << 10) && right.shape(-1) >= 64;
  const int most_rows = !is_large ? 1 : right.dtype() == DType::f32 ? 4 : 3;
  return rows <= most_rows && !is_packed(right) && right.stride(-1) == 1 &&
         right.dtype() != DType::f16;
}

void multiply_streamed(const Product& p) {
  const double cycles = static_cast<double>(p.count) * p.m * (p.n + 16) * p.k / 8;
  const std::int64_t row_blocks = ceil_div(p.m, max_rows);
  const std::int64_t for_threads = ceil_div(threads_for(cycles), p.count * row_blocks);
  const std::int64_t columns =
      round_up(ceil_div(p.n, round_up(ceil_div(p.n, 4096), for_threads)), 64);
  const std::int64_t blocks = row_blocks * ceil_div(p.n, columns);
  parallel_for(p.count * blocks, cycles, [&](std::int64_t task, std::int64_t end) {
    for (; task < end; ++task) {
      const std::int64_t block = task % blocks;
      const std::int64_t column = block / row_blocks * columns;
      run_task(p, p.item(task / blocks), block % row_blocks * max_rows, column,
               std::min(columns, p.n - column));
    }
  });
}

}  // namespace anybf16::cpu
