// The blocking of a product for the caches and the threads.
//
// A task owns a block of the result. For each range of k it packs a block of the right operand
// that fits the L2 cache, and takes tiles of the left operand across it.
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/product.hpp"
#include "backends/cpu/threads.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

struct Blocking {
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t terms;
};

/// Half of the L2 cache.
std::int64_t right_block_bytes() {
  static const std::int64_t bytes =
      std::clamp<std::int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE) / 2, 256 << 10, 512 << 10);
  return bytes;
}

/// The size of the fewest equal parts of `total`, each a multiple of `unit` and about `limit` at
/// most.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

/// Whether the right operand is used too little to be worth packing.
bool stays_unpacked(const Product& p) {
  return p.m <= max_unpacked_rows && p.packed == nullptr && p.right_type == DType::bf16 &&
         p.right_k_stride == 1;
}

/// Then the time goes on writing the result, and threads had better not share its rows.
bool has_few_terms(const Product& p) { return p.k <= 128; }

Blocking choose_blocking(const Product& p, std::int64_t tile_rows, int threads) {
  const std::int64_t right_size = p.right_type == DType::bf16 ? 2 : 4;
  const bool few_rows = p.m <= 4 * tile_rows;
  std::int64_t terms = 4 * contraction_block;

  // With few rows the time goes on reading the right operand, so read long runs of it.
  if (few_rows)
    terms =
        p.packed == nullptr && p.right_n_stride == 1 ? contraction_block : 32 * contraction_block;
  terms = std::min(p.k, even_part(p.k, terms, contraction_block));

  // One tile of rows reads packed weights once, so only an equal share for each thread matters.
  if (p.m <= tile_rows && p.packed != nullptr && p.count == 1) {
    const std::int64_t tasks = round_up(ceil_div(p.n, 1024), threads);
    return {tile_rows, round_up(ceil_div(p.n, tasks), column_multiple), terms};
  }

  const std::int64_t fitting = right_block_bytes() / (terms * right_size);
  std::int64_t columns = std::clamp<std::int64_t>(fitting / 128 * 128, 128, 1024);
  if (stays_unpacked(p)) {
    columns = 1024;
  } else if (few_rows && p.packed == nullptr && p.right_n_stride != 1) {
    columns = std::clamp<std::int64_t>(fitting / 2, column_multiple, 1024);
  }
  columns = even_part(p.n, columns, column_multiple);

  // Between ranges of k, the sums of all of a task's rows wait in memory.
  constexpr std::int64_t max_sums = 256 << 10;
  std::int64_t rows = even_part(p.m, terms < p.k ? max_sums / columns : p.m, tile_rows);

  // Cut the longer side until the threads can share the tasks evenly.
  while (threads > 1) {
    const std::int64_t tasks = p.count * ceil_div(p.m, rows) * ceil_div(p.n, columns);
    if (tasks >= 8 * threads || (tasks >= 2 * threads && tasks % threads == 0)) break;
    const bool by_rows =
        rows > tile_rows && (rows > columns || (has_few_terms(p) && rows > 4 * tile_rows));
    if (columns > column_multiple && !by_rows) {
      columns = round_up(columns / 2, column_multiple);
    } else if (rows > tile_rows) {
      rows = round_up(rows / 2, tile_rows);
    } else {
      break;
    }
  }
  return {rows, columns, terms};
}

/// One thread's memory and work.
class Worker {
 public:
  Worker(const Product& product, const Blocking& blocking, bool dot)
      : p_(product),
        kernels_(tile_kernels()),
        blocking_(blocking),
        dot_(dot && !stays_unpacked(product)),
        pairs_(p_.right_type == DType::bf16),
        keeps_sums_(blocking.terms < p_.k),
        stride_(panel_stride(pairs_ ? ceil_div(blocking.terms, 2) : blocking.terms)),
        sums_stride_(blocking.columns + panel_columns),
        scratch_{
            ceil_div(blocking.terms, contraction_block) * kernels_.tile_rows * row_words * 4,
            p_.packed != nullptr || stays_unpacked(p_)
                ? 0
                : blocking.columns / panel_columns * stride_ * 4,
            (keeps_sums_ ? blocking.rows : kernels_.tile_rows) * sums_stride_ * 4,
            kernels_.tile_rows * blocking.terms * size_of(p_.left_type),
            p_.right_type == DType::f16 ? blocking.terms * blocking.columns * 4 : 0,
        } {}

  void run(const Product::Item& item, std::int64_t first_row, std::int64_t column) {
    const std::int64_t end_row = std::min(p_.m, first_row + blocking_.rows);
    const std::int64_t columns = std::min(blocking_.columns, p_.n - column);
    for (std::int64_t term = 0; term < p_.k; term += blocking_.terms) {
      const std::int64_t terms = std::min(blocking_.terms, p_.k - term);
      const Right right = pack_right(item, term, terms, column, columns);
      for (std::int64_t row = first_row; row < end_row; row += kernels_.tile_rows) {
        const int rows =
            static_cast<int>(std::min<std::int64_t>(kernels_.tile_rows, end_row - row));
        float* sums = scratch_.region<float>(sums_region);
        if (keeps_sums_) sums += (row - first_row) * sums_stride_;
        const auto multiply = pack_left(item, {row, rows, term, terms}, right.least_exponent);
        const TileProduct tile{scratch_.region<std::uint32_t>(left_region),
                               right.panels,
                               rows,
                               round_up(columns, column_multiple),
                               terms,
                               sums,
                               sums_stride_,
                               term == 0};
        right.unpacked.data != nullptr ? kernels_.multiply_unpacked(tile, right.unpacked)
                                       : multiply(tile);
        if (term + terms < p_.k) continue;
        for (int r = 0; r < rows; ++r) {
          store_accumulators(sums + r * sums_stride_,
                             item.bias != nullptr ? item.bias + column * 4 : nullptr,
                             item.out + ((row + r) * p_.out_stride + column) * size_of(p_.out_type),
                             p_.out_type, columns);
        }
      }
    }
  }

 private:
  enum Region { left_region, right_region, sums_region, rows_region, widened_region };

  struct Right {
    Panels panels;
    int least_exponent = 0;
    Block unpacked = {};
  };

  Right pack_right(const Product::Item& item, std::int64_t term, std::int64_t terms,
                   std::int64_t column, std::int64_t columns) {
    if (p_.packed != nullptr) {
      return {p_.packed->panels(item.packed_matrix, term, column),
              p_.packed->least_exponent(item.packed_matrix, column, columns)};
    }
    const std::int64_t offset = term * p_.right_k_stride + column * p_.right_n_stride;
    const Block block{item.right + offset * size_of(p_.right_type), terms, columns,
                      p_.right_k_stride, p_.right_n_stride};
    if (stays_unpacked(p_)) return {.panels = {}, .unpacked = block};
    const Panels panels{scratch_.region<std::uint32_t>(right_region), stride_};
    if (pairs_) return {panels, kernels_.pack_pairs(block, panels)};
    kernels_.pack_floats(p_.right_type == DType::f16 ? widen_f16(block) : block, panels);
    return {panels};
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

  /// Returns the kernel for the form that it chose.
  auto pack_left(const Product::Item& item, const Product::Rows& rows, int right_exponent)
      -> void (*)(const TileProduct&) {
    const std::byte* starts[max_tile_rows];
    p_.find_rows(item, rows, scratch_.region(rows_region), starts);
    auto* left = scratch_.region<std::uint32_t>(left_region);
    if (dot_ && dot_is_exact(kernels_.pack_left_pairs(starts, rows.count, rows.terms, left),
                             right_exponent)) {
      return kernels_.dot_pairs;
    }
    for (std::int64_t first = 0; first < rows.terms; first += contraction_block) {
      const std::int64_t terms = std::min(contraction_block, rows.terms - first);
      for (int r = 0; r < rows.count; ++r) {
        load_accumulators(starts[r] + first * size_of(p_.left_type), p_.left_type,
                          left + r * row_words, terms);
        left[r * row_words + terms] = std::bit_cast<std::uint32_t>(-0.0f);
      }
      left += kernels_.tile_rows * row_words;
    }
    return pairs_ ? kernels_.multiply_pairs : kernels_.multiply_floats;
  }

  const Product& p_;
  const TileKernels& kernels_;
  Blocking blocking_;
  bool dot_;
  bool pairs_;
  bool keeps_sums_;
  std::int64_t stride_;
  std::int64_t sums_stride_;
  Scratch scratch_;
};

}  // namespace

void multiply_tiled(const Product& p, bool dot) {
  // Reading the right operand costs about as much as multiplying it by eight rows.
  const double cycles = static_cast<double>(p.count) * (p.m + 8) * (p.n + 16) * (p.k + 16) / 32;
  const Blocking blocking = choose_blocking(p, tile_kernels().tile_rows, threads_for(cycles));
  const std::int64_t row_blocks = ceil_div(p.m, blocking.rows);
  const std::int64_t column_blocks = ceil_div(p.n, blocking.columns);
  const std::int64_t blocks = row_blocks * column_blocks;
  parallel_for(p.count * blocks, cycles, [&](std::int64_t task, std::int64_t end) {
    Worker worker(p, blocking, dot);
    for (; task < end; ++task) {
      const std::int64_t block = task % blocks;
      const std::int64_t row = has_few_terms(p) ? block / column_blocks : block % row_blocks;
      const std::int64_t column = has_few_terms(p) ? block % column_blocks : block / row_blocks;
      worker.run(p.item(task / blocks), row * blocking.rows, column * blocking.columns);
    }
  });
}

}  // namespace anybf16::cpu
