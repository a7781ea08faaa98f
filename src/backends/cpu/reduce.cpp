// Reductions along contiguous rows, and down columns in the same order.
#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/copy.hpp"
#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/fold_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/loop.hpp"
#include "backends/cpu/threads.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Reduce;

/// One run of the terms of several results. Strides are in bytes.
struct Run {
  const std::byte* terms;
  std::int64_t length;
  std::int64_t term_stride;
  std::int64_t count;
  std::int64_t input_stride;
  Plane results;
};

/// Calls `reduce_run` for every run of every result, and then combines the runs in order.
template <class ReduceRun>
void reduce_by_runs(const Reduce& work, std::int64_t results_per_tile,
                    const ReduceRun& reduce_run) {
  const Tensor& out = work.out;
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t term_stride = work.in.stride(-1) * size_of(work.in.dtype());
  const std::int64_t runs = ceil_div(length, reduction_block);
  const Tensor later_runs = Tensor::empty(out.dtype(), {runs - 1, out.size()});

  const Tensor first_terms = work.in.at(-1, 0);
  const Loop loop(std::array{&out, &first_terms}, Loop::Order::memory, results_per_tile);
  const double cycles = work.in.size() / 6.0 + out.size() * 10.0;
  parallel_for(loop.tile_count() * runs, cycles, [&](std::int64_t task, std::int64_t end) {
    for (; task < end; ++task) {
      const std::int64_t run = task % runs;
      const std::int64_t first = run * reduction_block;
      const Loop::Tile tile = loop.tile(task / runs);
      Plane results = tile.planes[0];
      const Plane& terms = tile.planes[1];
      if (run > 0) {
        results.data = later_runs.data() + (run - 1) * out.bytes() + (results.data - out.data());
      }
      for (std::int64_t row = 0; row < tile.rows; ++row, results.data += results.row_stride) {
        reduce_run(Run{terms.data + row * terms.row_stride + first * term_stride,
                       std::min(reduction_block, length - first), term_stride, tile.columns,
                       terms.column_stride, results});
      }
    }
  });

  const FoldKernel combine = reduce_kernels(work.op, out.dtype()).across_rows;
  for (std::int64_t run = 1; run < runs; ++run) {
    const std::byte* row = later_runs.data() + (run - 1) * out.bytes();
    combine({out.data(), false, &row, 1, out.size()});
  }
  store_accumulators(out.data(), nullptr, out.data(), out.dtype(), out.size());
}

void reduce_rows(const Reduce& work) {
  const auto along_row = reduce_kernels(work.op, work.in.dtype()).along_row;
  reduce_by_runs(work, ceil_div(reduction_block, work.in.shape(-1)), [&](const Run& run) {
    for (std::int64_t i = 0; i < run.count; ++i) {
      along_row(run.terms + i * run.input_stride, run.length,
                run.results.data + i * run.results.column_stride);
    }
  });
}

/// Keeps a row of partial results for each of the lanes that `reduce_rows` would use.
void reduce_columns(const Reduce& work) {
  const FoldKernel fold_terms = reduce_kernels(work.op, work.in.dtype()).across_rows;
  const FoldKernel fold_partials = reduce_kernels(work.op, work.out.dtype()).across_rows;
  const int size = size_of(work.out.dtype());

  reduce_by_runs(work, 512, [&](const Run& run) {
    const std::int64_t row_bytes = run.count * size;
    const Scratch scratch{reduction_partials * row_bytes};
    const auto partial = [&](std::int64_t j) { return scratch.region(0) + j * row_bytes; };

    // Rows that follow each other in memory are folded as one long row.
    const bool adjacent = run.term_stride == run.count * run.input_stride;
    constexpr int depth = 8;
    for (std::int64_t first = 0; first < run.length; first += depth * reduction_partials) {
      const std::int64_t left = run.length - first;
      const std::int64_t used = std::min(left, reduction_partials);
      for (std::int64_t j = 0; j < used;) {
        const auto count = std::min<std::int64_t>(depth, ceil_div(left - j, reduction_partials));
        const std::int64_t with_same_count = left - (count - 1) * reduction_partials;
        const std::int64_t together = adjacent ? std::min(used, with_same_count) - j : 1;
        const std::byte* rows[depth];
        for (int i = 0; i < count; ++i) {
          rows[i] = run.terms + (first + j + i * reduction_partials) * run.term_stride;
        }
        fold_terms({partial(j), first == 0, rows, static_cast<int>(count), together * run.count});
        j += together;
      }
    }

    std::int64_t used = std::min(run.length, reduction_partials);
    for (std::int64_t half = reduction_partials / 2; half > 0; half /= 2) {
      if (used <= half) continue;
      const std::byte* upper = partial(half);
      fold_partials({partial(0), false, &upper, 1, (used - half) * run.count});
      used = half;
    }
    copy_plane(size, {partial(0), 0, size}, run.results, 1, run.count);
  });
}

}  // namespace

void add_reduce_kernels(Backend& backend) {
  backend.add<Reduce>(
      {"reduce.rows", "the reduced axis is contiguous", reduce_rows, 1,
       [](const Reduce& w) { return w.in.stride(-1) == 1 || w.in.shape(-1) == 1; }});
  backend.add<Reduce>({"reduce.columns", "a kept axis is contiguous", reduce_columns});
}

}  // namespace anybf16::cpu
