// Reductions along contiguous rows, and down columns in the same order.
#include <algorithm>
#include <array>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/movement/copy.hpp"
#include "backends/cpu/reduce/fold_kernels.hpp"
#include "backends/cpu/runtime/loop.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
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

/// `out` has the results of the first run, and each row of `later_runs` those of another.
void combine_runs(Op op, const Tensor& out, const Tensor& later_runs) {
  const FoldKernel combine = reduce_kernels(op, out.dtype()).across_rows;
  for (std::int64_t run = 0; run < later_runs.shape(0); ++run) {
    const std::byte* row = later_runs.data() + run * out.bytes();
    combine({out.data(), false, &row, 1, out.size()});
  }
  store_accumulators(out.data(), nullptr, out.data(), out.dtype(), out.size());
}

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

  combine_runs(work.op, out, later_runs);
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

/// Leaves the fold of `used` rows of partial results, each of `count`, in the first of them.
void fold_in_halves(FoldKernel fold, std::byte* partials, std::int64_t used, std::int64_t count,
                    int size) {
  for (std::int64_t half = reduction_partials / 2; half > 0; half /= 2) {
    if (used <= half) continue;
    const std::byte* upper = partials + half * count * size;
    fold({partials, false, &upper, 1, (used - half) * count});
    used = half;
  }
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

    fold_in_halves(fold_partials, partial(0), std::min(run.length, reduction_partials), run.count,
                   size);
    copy_plane(size, {partial(0), 0, size}, run.results, 1, run.count);
  });
}

/// Whether both other kernels would spend their time on starting: the rows are short, and so are
/// any contiguous runs of results.
bool has_few_terms(const Reduce& work) {
  constexpr std::int64_t least_long_run = 64;
  const std::int64_t length = work.in.shape(-1);
  if (length > reduction_partials || work.out.size() < least_long_run) return false;
  if (length == 1) return true;
  const Tensor first_terms = work.in.at(-1, 0);
  const MergedAxes axes(std::array{&work.out, &first_terms}, MergedAxes::Order::memory);
  return axes.extents[0] < least_long_run || axes.strides[0][1] != size_of(work.in.dtype());
}

/// Copies the terms of many results into a row for each term, which is then a partial result.
void reduce_few_terms(const Reduce& work) {
  const FoldKernel fold_terms = reduce_kernels(work.op, work.in.dtype()).across_rows;
  const FoldKernel fold_partials = reduce_kernels(work.op, work.out.dtype()).across_rows;
  const int in_size = size_of(work.in.dtype());
  const int size = size_of(work.out.dtype());
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t term_stride = work.in.stride(-1) * in_size;
  const std::int64_t results_per_tile = 2048 / length;
  const Tensor first_terms = work.in.at(-1, 0);
  const Loop loop(std::array{&work.out, &first_terms}, Loop::Order::memory, results_per_tile);
  parallel_for(loop.tile_count(), static_cast<double>(work.in.size()),
               [&](std::int64_t i, std::int64_t end) {
                 const Scratch scratch{results_per_tile * length * in_size,
                                       results_per_tile * length * size};
                 std::byte* const terms = scratch.region(0);
                 std::byte* const partials = scratch.region(1);
                 for (; i < end; ++i) {
                   const Loop::Tile tile = loop.tile(i);
                   const std::int64_t count = tile.rows * tile.columns;
                   const Plane& from = tile.planes[1];
                   if (tile.rows == 1) {  // One transposition.
                     copy_plane(in_size, {from.data, term_stride, from.column_stride},
                                {terms, count * in_size, in_size}, length, count);
                   }
                   for (std::int64_t term = 0; term < length && tile.rows > 1; ++term) {
                     copy_plane(
                         in_size,
                         {from.data + term * term_stride, from.row_stride, from.column_stride},
                         {terms + term * count * in_size, tile.columns * in_size, in_size},
                         tile.rows, tile.columns);
                   }
                   fold_terms({partials, true, &terms, 1, length * count});
                   fold_in_halves(fold_partials, partials, length, count, size);
                   store_accumulators(partials, nullptr, partials, work.out.dtype(), count);
                   copy_plane(size, {partials, tile.columns * size, size}, tile.planes[0],
                              tile.rows, tile.columns);
                 }
               });
}

/// Transposes a strip of rows at a time, and reduces its runs while it is in cache.
void reduce_transposed(const primitive::ReduceTransposed& work) {
  const Tensor& in = work.in;
  const int size = size_of(in.dtype());
  const std::int64_t columns = in.shape(1);
  const std::int64_t runs = ceil_div(in.size(), reduction_block);
  const Tensor later_runs = Tensor::empty(work.out.dtype(), {runs - 1, 1});
  const auto along_row = reduce_kernels(work.op, in.dtype()).along_row;

  // A strip has whole cache lines of each column, and so do the edges of its transposition.
  constexpr std::int64_t strip_bytes = 128;
  constexpr std::int64_t row_multiple = 16;
  const std::int64_t strip_runs = ceil_div(strip_bytes / size * columns, reduction_block);
  const auto body = [&](std::int64_t strip, std::int64_t end) {
    const Scratch scratch{(strip_runs * reduction_block + 2 * row_multiple * columns) * size};
    for (; strip < end; ++strip) {
      const std::int64_t first = strip * strip_runs * reduction_block;
      const std::int64_t last = std::min(in.size(), first + strip_runs * reduction_block);
      const std::int64_t row = first / columns / row_multiple * row_multiple;
      const std::int64_t end_row =
          std::min(in.shape(0), round_up(ceil_div(last, columns), row_multiple));
      copy_plane(size, {in.data() + row * size, size, in.stride(1) * size},
                 {scratch.region(0), columns * size, size}, end_row - row, columns);
      for (std::int64_t i = first; i < last; i += reduction_block) {
        along_row(scratch.region(0) + (i - row * columns) * size,
                  std::min(reduction_block, last - i),
                  i == 0 ? work.out.data()
                         : later_runs.data() + (i / reduction_block - 1) * work.out.bytes());
      }
    }
  };
  parallel_for(ceil_div(runs, strip_runs), in.size() / 3.0, body);
  combine_runs(work.op, work.out, later_runs);
}

}  // namespace

void add_reduce_kernels(Backend& backend) {
  backend.add<primitive::ReduceTransposed>(
      {"reduce.transposed", "a strip is transposed in cache", reduce_transposed, 0,
       [](const primitive::ReduceTransposed& w) { return w.in.shape(1) <= 2 * reduction_block; }});
  backend.add<Reduce>({"reduce.few", "many results of few terms share vectors", reduce_few_terms, 2,
                       has_few_terms});
  backend.add<Reduce>(
      {"reduce.rows", "the reduced axis is contiguous", reduce_rows, 1,
       [](const Reduce& w) { return w.in.stride(-1) == 1 || w.in.shape(-1) == 1; }});
  backend.add<Reduce>({"reduce.columns", "a kept axis is contiguous", reduce_columns});
}

}  // namespace anybf16::cpu
