// A product in register tiles.
//
// A task owns a block of the result. For each range of k it packs a block of the right operand
// that fits the L2 cache, and takes tiles of the left operand across it.

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/elementwise/epilogue.hpp"
#include "backends/cpu/product/blocking.hpp"
#include "backends/cpu/product/finisher.hpp"
#include "backends/cpu/product/product.hpp"
#include "backends/cpu/product/product_chunked.hpp"
#include "backends/cpu/product/quantized_kernels.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

/// The lines of a result are often in another core's cache. They can come while it is computed.
void claim_lines(const TileResult& tile) {
  const int size = size_of(tile.dtype);
  for (int r = 0; r < tile.rows; ++r) {
    for (std::int64_t byte = 0; byte < tile.columns * size; byte += 64)
      __builtin_prefetch(tile.out + r * tile.out_stride * size + byte, 1);
  }
}

/// One block of one product's result.
struct Task {
  Product::Item item;
  std::int64_t row;
  std::int64_t column;
};

/// One thread's memory and work.
class TaskRunner {
 public:
  TaskRunner(const Product& product, const Blocking& blocking, bool dot, const Epilogue* epilogue)
      : p_(product),
        kernels_(tile_kernels()),
        blocking_(blocking),
        dot_(dot && !stays_unpacked(product)),
        keeps_sums_(blocking.k < p_.k),
        stride_(panel_stride(p_.right_type == DType::bf16 ? ceil_div(blocking.k, 2) : blocking.k)),
        sums_stride_(blocking.columns + panel_columns),
        scratch_{
            left_bytes(blocking.k),
            (p_.packed != nullptr && !is_coded(p_)) || stays_unpacked(p_)
                ? 0
                : blocking.columns / panel_columns * stride_ * 4,
            (keeps_sums_ ? blocking.rows : kernels_.tile_rows) * sums_stride_ * 4,
            kernels_.tile_rows * blocking.k * size_of(p_.left_type),
            p_.right_type == DType::f16 ? blocking.k * blocking.columns * 4 : 0,
            p_.quantized != nullptr ? blocking.k / p_.quantized->how.block * blocking.columns * 4
                                    : 0,
        },
        finisher_(product, epilogue, kernels_.tile_rows, blocking.columns) {}

  /// `next` is the task that this thread is likely to get after this one.
  void run(const Task& task, const Task& next) {
    const std::int64_t rows = std::min(blocking_.rows, p_.m - task.row);
    const std::int64_t columns = columns_from(task.column);
    const std::int64_t tiles = ceil_div(rows, kernels_.tile_rows);
    for (std::int64_t term = 0; term < p_.k; term += blocking_.k) {
      const std::int64_t terms = terms_from(term);
      // The tiles are of equal height: one of a few rows would wait for its own FMAs.
      const auto rows_of = [&](std::int64_t tile) {
        const std::int64_t first = tile * (rows / tiles) + std::min(tile, rows % tiles);
        return Product::Rows{task.row + first,
                             static_cast<int>(rows / tiles + (tile < rows % tiles ? 1 : 0)), term,
                             terms};
      };
      const bool last = term + terms == p_.k;
      const Right right = pack_right(task, term);
      const std::int64_t parts =
          ceil_div(columns, kernels_.tile_columns) * ceil_div(terms, contraction_block);
      Prefetcher prefetcher;
      if (tiles > 1 && !has_many_rows(p_))
        prefetcher = {last ? memory_of(next, 0) : memory_of(task, term + terms), tiles * parts};

      for (std::int64_t i = 0; i < tiles; ++i) {
        const Product::Rows own = rows_of(i);
        if (has_many_rows(p_) && !has_short_k(p_) && i + 1 < tiles)
          prefetcher = {p_.memory_of(task.item, rows_of(i + 1)), parts};
        float* sums = scratch_.region<float>(sums_region);
        if (keeps_sums_) sums += (own.first - task.row) * sums_stride_;
        const TileResult result = finisher_.result_at(task.item, {own.first, task.column},
                                                      {own.count, columns}, sums, sums_stride_);
        if (last && !has_short_k(p_)) claim_lines(result);
        multiply({.left = scratch_.region<std::uint32_t>(left_region),
                  .right = right.panels,
                  .rows = own.count,
                  .columns = round_up(columns, panel_columns),
                  .k = terms,
                  .sums = sums,
                  .sums_stride = sums_stride_,
                  .fresh = term == 0,
                  .prefetcher = &prefetcher},
                 task, own, right);
        if (last) finisher_.finish(result);
      }
    }
  }

 private:
  enum Region {
    left_region,
    right_region,
    sums_region,
    rows_region,
    widened_region,
    scales_region
  };

  struct Right {
    Panels panels;
    std::optional<int> least_exponent;  ///< If it is bf16.
  };

  std::int64_t columns_from(std::int64_t column) const {
    return std::min(blocking_.columns, p_.n - column);
  }
  std::int64_t terms_from(std::int64_t term) const { return std::min(blocking_.k, p_.k - term); }

  /// Of a right operand that is not packed.
  Block block_of(const Task& task, std::int64_t term) const {
    const std::int64_t offset = term * p_.right_k_stride + task.column * p_.right_n_stride;
    return {task.item.right + offset * size_of(p_.right_type), terms_from(term),
            columns_from(task.column), p_.right_k_stride, p_.right_n_stride};
  }

  StridedBytes memory_of(const Task& task, std::int64_t term) const {
    if (p_.quantized != nullptr) {
      const std::int64_t term_bytes = strip_columns * p_.quantized->how.bits / 8;
      return {
          p_.quantized->weights.data() + (task.column / strip_columns * p_.k + term) * term_bytes,
          ceil_div(columns_from(task.column), strip_columns), terms_from(term) * term_bytes,
          p_.k * term_bytes};
    }
    if (p_.packed != nullptr) {
      return p_.packed->memory_of(task.item.packed_matrix, term, terms_from(term), task.column,
                                  columns_from(task.column));
    }
    const Block block = block_of(task, term);
    const int size = size_of(p_.right_type);
    if (block.n_stride == 1) return {block.data, block.k, block.n * size, block.k_stride * size};
    return {block.data, block.n, block.k * size, block.n_stride * size};
  }

  Right pack_right(const Task& task, std::int64_t term) {
    if (stays_unpacked(p_)) return {{}, 0};
    const Panels panels{scratch_.region<std::uint32_t>(right_region), stride_};
    if (p_.quantized != nullptr) return decode_levels(task, term, panels);
    if (p_.packed != nullptr) {
      const std::int64_t columns = columns_from(task.column);
      const int least = p_.packed->least_exponent(task.item.packed_matrix, task.column, columns);
      if (!is_coded(p_)) {
        return {p_.packed->panels(task.item.packed_matrix, term, task.column),
                p_.right_type == DType::bf16 ? std::optional(least) : std::nullopt};
      }
      for (std::int64_t j = 0; j < columns; j += band_columns) {
        coded_kernels().decode(p_.packed->band(term, task.column + j),
                               ceil_div(terms_from(term), 2), {panels.at(0, j), stride_});
      }
      return {panels, least};
    }
    const Block block = block_of(task, term);
    if (p_.right_type == DType::bf16) return {panels, kernels_.pack_pairs(block, panels)};
    kernels_.pack_floats(p_.right_type == DType::f16 ? widen_f16(block) : block, panels);
    return {panels, {}};
  }

  QuantizedStrip strip_of(std::int64_t column, std::int64_t term) const {
    return {*p_.quantized, column / strip_columns, term, terms_from(term)};
  }

  Right decode_levels(const Task& task, std::int64_t term, Panels panels) {
    const std::int64_t blocks = terms_from(term) / p_.quantized->how.block;
    for (std::int64_t j = 0; j < columns_from(task.column); j += strip_columns) {
      quantized_kernels().decode(strip_of(task.column + j, term), {panels.at(0, j), stride_},
                                 scratch_.region<float>(scales_region) + j * blocks);
    }
    constexpr int exponent_of_one = 127;
    return {panels, exponent_of_one};
  }

  /// `by_dot` is whether the left operand was packed as pairs.
  void multiply_quantized(const TileProduct& tile, const Task& task, std::int64_t term,
                          bool by_dot) {
    const QuantizedKernels& kernels = quantized_kernels();
    if (p_.quantized->how.rough) return multiply_roughly(tile, strip_of(task.column, term));
    if (!stays_unpacked(p_)) {
      return (by_dot ? kernels.dot_decoded : kernels.multiply_decoded)(
          tile, {scratch_.region<float>(scales_region), p_.quantized->how.block});
    }
    for (std::int64_t j = 0; j < tile.columns; j += strip_columns)
      kernels.multiply(tile, strip_of(task.column + j, term), j);
  }

  Block widen_f16(const Block& block) {
    const bool by_rows = block.n_stride == 1;
    const std::int64_t length = by_rows ? block.n : block.k;
    const std::int64_t stride = by_rows ? block.k_stride : block.n_stride;
    for (std::int64_t line = 0; line < (by_rows ? block.k : block.n); ++line) {
      load_accumulators(block.data + line * stride * 2, DType::f16,
                        scratch_.region<float>(widened_region) + line * length, length);
    }
    return {scratch_.region(widened_region), block.k, block.n, by_rows ? length : 1,
            by_rows ? 1 : length};
  }

  void multiply(const TileProduct& tile, const Task& task, const Product::Rows& rows,
                const Right& right) {
    if (!stays_unpacked(p_) && right.least_exponent &&
        p_.multiply_in_place(tile, task.item, rows, *right.least_exponent))
      return;
    const std::byte* starts[max_tile_rows];
    p_.find_rows(task.item, rows, scratch_.region(rows_region), starts);
    const TileMultiply packed =
        pack_left({.starts = starts, .count = rows.count, .k = rows.terms, .dtype = p_.left_type},
                  {.least_exponent = right.least_exponent, .may_use_dot = dot_},
                  scratch_.region<std::uint32_t>(left_region));
    if (p_.quantized != nullptr)
      return multiply_quantized(tile, task, rows.first_term, packed == kernels_.dot_pairs);
    if (!stays_unpacked(p_)) return packed(tile);
    if (p_.right_type == DType::f32)
      return kernels_.multiply_unpacked_floats(tile, block_of(task, rows.first_term));
    if (!is_coded(p_)) return kernels_.multiply_unpacked(tile, block_of(task, rows.first_term));
    for (std::int64_t j = 0; j < tile.columns; j += band_columns)
      coded_kernels().multiply(tile, p_.packed->band(rows.first_term, task.column + j), j);
  }

  const Product& p_;
  const TileKernels& kernels_;
  Blocking blocking_;
  bool dot_;
  bool keeps_sums_;
  std::int64_t stride_;
  std::int64_t sums_stride_;
  Scratch scratch_;
  Finisher finisher_;
};

}  // namespace

void multiply_tiled(Product&& p, bool dot, const primitive::Epilogue* after) {
  std::optional<Epilogue> epilogue;
  if (after != nullptr) epilogue.emplace(*after, p.count * p.m * p.n);
  if (suits_chunks(p)) return multiply_in_chunks(p, dot, epilogue ? &*epilogue : nullptr);
  p.prepare_tiles(dot);
  // Reading the right operand costs about as much as multiplying it by eight rows.
  const double cycles = static_cast<double>(p.count) * (p.m + 8) *
                        ((p.n + 16.0) * (p.k + 16) / (dot ? 64 : 32) + p.row_cycles);
  const Blocking blocking = choose_blocking(p, threads_for(cycles));
  const std::int64_t row_blocks = ceil_div(p.m, blocking.rows);
  const std::int64_t column_blocks = ceil_div(p.n, blocking.columns);
  const std::int64_t blocks = row_blocks * column_blocks;
  const auto task_at = [&](std::int64_t index) {
    const std::int64_t block = index % blocks;
    const std::int64_t row = has_short_k(p) ? block / column_blocks : block % row_blocks;
    const std::int64_t column = has_short_k(p) ? block % column_blocks : block / row_blocks;
    return Task{p.item(index / blocks), row * blocking.rows, column * blocking.columns};
  };
  const std::int64_t tasks = p.count * blocks;
  parallel_for(tasks, cycles, [&](std::int64_t index, std::int64_t end) {
    TaskRunner runner(p, blocking, dot, epilogue ? &*epilogue : nullptr);
    for (Task task = task_at(index); index < end; ++index) {
      const Task next = index + 1 < tasks ? task_at(index + 1) : task;
      runner.run(std::exchange(task, next), next);
    }
  });
}

}  // namespace anybf16::cpu
