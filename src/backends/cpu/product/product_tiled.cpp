// The blocking of a product for the caches and the threads.
//
// A task owns a block of the result. For each range of k it packs a block of the right operand
// that fits the L2 cache, and takes tiles of the left operand across it.

#include <algorithm>
#include <optional>
#include <utility>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/product/product.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "base/os/limits.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

struct Blocking {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t terms;
};

/// The size of the fewest equal parts of `total`, each a multiple of `unit` and about `limit` at
/// most.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

bool is_coded(const Product& p) { return p.packed != nullptr && p.packed->is_coded(); }

/// Whether the right operand is used too little to be worth putting in panels.
bool stays_unpacked(const Product& p) {
  if (p.packed != nullptr) return is_coded(p) && p.m <= coded_kernels().rows;
  // Within the cache, panels are quicker: they let several chains of FMAs run side by side.
  const bool in_cache = p.count * p.k * p.n <= (512 << 10) && p.n > panel_columns;
  return p.m <= max_unpacked_rows && p.right_k_stride == 1 &&
         (p.right_type == DType::f32 || (p.right_type == DType::bf16 && !in_cache));
}

/// Then it is the left operand that comes from memory most often, and not the right one.
bool has_many_rows(const Product& p) { return p.m > 256; }

/// Then the time goes on writing the result, and threads had better not share its rows.
bool has_few_terms(const Product& p) { return p.k <= 128; }

Blocking choose_blocking(const Product& p, std::int64_t tile_rows, int threads) {
  const std::int64_t right_size = p.right_type == DType::bf16 ? 2 : 4;
  const std::int64_t unit = is_coded(p) ? band_columns : column_multiple;
  const bool few_rows = p.m <= 4 * tile_rows;
  std::int64_t terms = 4 * contraction_block;

  // With few rows the time goes on reading the right operand, so read long runs of it.
  if (few_rows)
    terms =
        p.packed == nullptr && p.right_n_stride == 1 ? contraction_block : 32 * contraction_block;
  terms = std::min(p.k, even_part(p.k, terms, contraction_block));

  // One tile of rows reads packed weights once, so the threads only have to share them evenly.
  if (p.m <= tile_rows && p.packed != nullptr && p.count == 1) {
    if (is_coded(p))
      return {tile_rows, unit * (stays_unpacked(p) ? 2 * ceil_div(p.n, 4096) : 1), terms};
    const std::int64_t tasks = round_up(ceil_div(p.n, 1024), threads);
    return {tile_rows, round_up(ceil_div(p.n, tasks), unit), terms};
  }

  // The cache may also have to hold the block that is being fetched.
  const std::int64_t block_bytes = std::clamp<std::int64_t>(
      os::l2_cache_bytes() / (has_many_rows(p) ? 2 : 4), 256 << 10, 512 << 10);
  const std::int64_t fitting = block_bytes / (terms * right_size);
  std::int64_t columns = std::clamp<std::int64_t>(fitting / 64 * 64, 64, 1024);
  if (stays_unpacked(p)) {
    columns = 1024;
  } else if (few_rows && p.packed == nullptr && p.right_n_stride != 1) {
    columns = std::clamp<std::int64_t>(fitting / 2, unit, 1024);
  }
  columns = even_part(p.n, columns, unit);

  // Between ranges of k, the sums of all of a task's rows wait in memory.
  constexpr std::int64_t max_sums = 256 << 10;
  // An interrupt waits for the end of a task.
  const auto quick_rows =
      static_cast<std::int64_t>(1e8 / (columns * p.k / 32.0 + p.row_cycles)) + 1;
  std::int64_t rows =
      even_part(p.m, std::min(quick_rows, terms < p.k ? max_sums / columns : p.m), tile_rows);

  // Cut the longer side until the threads can share the tasks evenly.
  while (threads > 1) {
    const std::int64_t tasks = p.count * ceil_div(p.m, rows) * ceil_div(p.n, columns);
    if (tasks >= 8 * threads || (tasks >= 2 * threads && tasks % threads == 0)) break;
    const bool by_rows =
        rows > tile_rows && (rows > columns || (has_few_terms(p) && rows > 4 * tile_rows));
    if (columns > unit && !by_rows) {
      columns = round_up(columns / 2, unit);
    } else if (rows > tile_rows) {
      rows = round_up(rows / 2, tile_rows);
    } else {
      break;
    }
  }
  return {rows, columns, terms};
}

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
class Worker {
 public:
  Worker(const Product& product, const Blocking& blocking, bool dot)
      : p_(product),
        kernels_(tile_kernels()),
        blocking_(blocking),
        dot_(dot && !stays_unpacked(product)),
        keeps_sums_(blocking.terms < p_.k),
        stride_(panel_stride(p_.right_type == DType::bf16 ? ceil_div(blocking.terms, 2)
                                                          : blocking.terms)),
        sums_stride_(blocking.columns + panel_columns),
        scratch_{
            left_bytes(blocking.terms),
            (p_.packed != nullptr && !is_coded(p_)) || stays_unpacked(p_)
                ? 0
                : blocking.columns / panel_columns * stride_ * 4,
            (keeps_sums_ ? blocking.rows : kernels_.tile_rows) * sums_stride_ * 4,
            kernels_.tile_rows * blocking.terms * size_of(p_.left_type),
            p_.right_type == DType::f16 ? blocking.terms * blocking.columns * 4 : 0,
        } {}

  /// `next` is the task that this thread is likely to get after this one.
  void run(const Task& task, const Task& next) {
    const std::int64_t rows = std::min(blocking_.rows, p_.m - task.row);
    const std::int64_t columns = columns_from(task.column);
    const std::int64_t tiles = ceil_div(rows, kernels_.tile_rows);
    for (std::int64_t term = 0; term < p_.k; term += blocking_.terms) {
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
        if (has_many_rows(p_) && !has_few_terms(p_) && i + 1 < tiles)
          prefetcher = {p_.memory_of(task.item, rows_of(i + 1)), parts};
        float* sums = scratch_.region<float>(sums_region);
        if (keeps_sums_) sums += (own.first - task.row) * sums_stride_;
        const auto* bias = reinterpret_cast<const float*>(task.item.bias);
        const std::int64_t corner = own.first * p_.out_stride + task.column;
        const TileResult result{sums,
                                sums_stride_,
                                bias != nullptr ? bias + task.column : nullptr,
                                task.item.out + corner * size_of(p_.out_type),
                                p_.out_stride,
                                p_.out_type,
                                own.count,
                                columns};
        if (last && !has_few_terms(p_)) claim_lines(result);
        multiply(
            {scratch_.region<std::uint32_t>(left_region), right.panels, own.count,
             round_up(columns, panel_columns), terms, sums, sums_stride_, term == 0, &prefetcher},
            task, own, right);
        if (last) kernels_.finish(result);
      }
    }
  }

 private:
  enum Region { left_region, right_region, sums_region, rows_region, widened_region };

  struct Right {
    Panels panels;
    std::optional<int> least_exponent;  ///< If it is bf16.
  };

  std::int64_t columns_from(std::int64_t column) const {
    return std::min(blocking_.columns, p_.n - column);
  }
  std::int64_t terms_from(std::int64_t term) const {
    return std::min(blocking_.terms, p_.k - term);
  }

  /// Of a right operand that is not packed.
  Block block_of(const Task& task, std::int64_t term) const {
    const std::int64_t offset = term * p_.right_k_stride + task.column * p_.right_n_stride;
    return {task.item.right + offset * size_of(p_.right_type), terms_from(term),
            columns_from(task.column), p_.right_k_stride, p_.right_n_stride};
  }

  Runs memory_of(const Task& task, std::int64_t term) const {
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
    if (p_.packed != nullptr) {
      const std::int64_t columns = columns_from(task.column);
      const int least = p_.packed->least_exponent(task.item.packed_matrix, task.column, columns);
      if (!is_coded(p_))
        return {p_.packed->panels(task.item.packed_matrix, term, task.column), least};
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
        pack_left(starts, rows.count, rows.terms, p_.left_type, right.least_exponent, dot_,
                  scratch_.region<std::uint32_t>(left_region));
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
};

}  // namespace

void multiply_tiled(Product&& p, bool dot) {
  p.prepare_tiles(dot);
  // Reading the right operand costs about as much as multiplying it by eight rows.
  const double cycles = static_cast<double>(p.count) * (p.m + 8) *
                        ((p.n + 16.0) * (p.k + 16) / (dot ? 64 : 32) + p.row_cycles);
  const Blocking blocking = choose_blocking(p, tile_kernels().tile_rows, threads_for(cycles));
  const std::int64_t row_blocks = ceil_div(p.m, blocking.rows);
  const std::int64_t column_blocks = ceil_div(p.n, blocking.columns);
  const std::int64_t blocks = row_blocks * column_blocks;
  const auto task_at = [&](std::int64_t index) {
    const std::int64_t block = index % blocks;
    const std::int64_t row = has_few_terms(p) ? block / column_blocks : block % row_blocks;
    const std::int64_t column = has_few_terms(p) ? block % column_blocks : block / row_blocks;
    return Task{p.item(index / blocks), row * blocking.rows, column * blocking.columns};
  };
  const std::int64_t tasks = p.count * blocks;
  parallel_for(tasks, cycles, [&](std::int64_t index, std::int64_t end) {
    Worker worker(p, blocking, dot);
    for (Task task = task_at(index); index < end; ++index) {
      const Task next = index + 1 < tasks ? task_at(index + 1) : task;
      worker.run(std::exchange(task, next), next);
    }
  });
}

}  // namespace anybf16::cpu
