#include "backends/cpu/product/blocking.hpp"

#include <algorithm>

#include "backends/cpu/product/quantized_kernels.hpp"
#include "base/os/limits.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

/// A product with at most this many tiles of rows spends its time on reading the right operand.
constexpr std::int64_t few_row_tiles = 4;
constexpr std::int64_t most_block_columns = 1024;
constexpr std::int64_t least_block_columns = 64;
/// With few rows, long runs of the right operand are read fastest.
constexpr std::int64_t long_block_k = 32 * contraction_block;
/// Between ranges of k, the sums of all of a task's rows wait in memory.
constexpr std::int64_t most_waiting_sums = 256 << 10;
/// An interrupt waits for the end of a task.
constexpr double most_task_cycles = 1e8;
constexpr double multiplies_per_cycle = 32;

/// The size of the fewest equal parts of `total`, each a multiple of `unit` and about `limit` at
/// most.
std::int64_t even_part(std::int64_t total, std::int64_t limit, std::int64_t unit) {
  return round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

static_assert(band_columns == strip_columns);

bool has_weights(const Product& p) { return p.packed != nullptr || p.quantized != nullptr; }

std::int64_t column_unit(const Product& p) {
  return is_compressed(p) ? band_columns : column_multiple;
}

std::int64_t k_up_to(const Product& p, std::int64_t limit) {
  const std::int64_t chain = p.quantized != nullptr ? p.quantized->how.block : 0;
  return std::min(p.k, even_part(p.k, limit, std::max(chain, contraction_block)));
}

/// How many columns of the right operand, over `k` terms, the L2 cache holds. It may also have to
/// hold the block that is being fetched.
std::int64_t cached_columns(const Product& p, std::int64_t k) {
  const std::int64_t bytes = std::clamp<std::int64_t>(
      os::l2_cache_bytes() / (has_many_rows(p) ? 2 : 4), 256 << 10, 512 << 10);
  return bytes / (k * (p.right_type == DType::bf16 ? 2 : 4));
}

std::int64_t whole_blocks(std::int64_t columns) {
  return std::clamp(columns / least_block_columns * least_block_columns, least_block_columns,
                    most_block_columns);
}

/// One tile of rows reads packed weights once, so the threads only have to share them evenly.
Blocking for_one_tile_of_weights(const Product& p, int threads) {
  constexpr std::int64_t columns_per_pair_of_bands = 4096;
  const std::int64_t tasks = round_up(ceil_div(p.n, most_block_columns), threads);
  const std::int64_t columns = !is_compressed(p) ? round_up(ceil_div(p.n, tasks), column_multiple)
                               : stays_unpacked(p)
                                   ? 2 * band_columns * ceil_div(p.n, columns_per_pair_of_bands)
                                   : band_columns;
  return {tile_kernels().tile_rows, columns, k_up_to(p, long_block_k)};
}

/// Each run of the right operand that is read should be as long as its layout allows.
Blocking for_few_rows(const Product& p) {
  const bool by_rows = !has_weights(p) && p.right_n_stride == 1;
  const std::int64_t k = k_up_to(p, by_rows ? contraction_block : long_block_k);
  if (stays_unpacked(p)) return {p.m, most_block_columns, k};
  if (has_weights(p) || by_rows) return {p.m, whole_blocks(cached_columns(p, k)), k};
  return {p.m, std::clamp(cached_columns(p, k) / 2, column_multiple, most_block_columns), k};
}

Blocking for_many_rows(const Product& p) {
  // Each block packs the left operand again, so a small cache takes less of k, not fewer columns.
  const bool has_small_cache = os::l2_cache_bytes() > 0 && os::l2_cache_bytes() < 1 << 20;
  const std::int64_t k = k_up_to(p, (has_small_cache ? 2 : 4) * contraction_block);
  return {p.m, whole_blocks(cached_columns(p, k)), k};
}

std::int64_t most_rows(const Product& p, const Blocking& block) {
  const double row_cycles = block.columns * p.k / multiplies_per_cycle + p.row_cycles;
  const auto quick = static_cast<std::int64_t>(most_task_cycles / row_cycles) + 1;
  return std::min(quick, block.k < p.k ? most_waiting_sums / block.columns : p.m);
}

/// Halves the longer side until the threads can share the tasks evenly.
void cut_for_threads(const Product& p, int threads, Blocking& block) {
  constexpr std::int64_t plenty_per_thread = 8;
  const std::int64_t tile_rows = tile_kernels().tile_rows;
  for (;;) {
    const std::int64_t tasks = p.count * ceil_div(p.m, block.rows) * ceil_div(p.n, block.columns);
    if (tasks >= plenty_per_thread * threads || (tasks >= 2 * threads && tasks % threads == 0))
      return;
    const bool by_rows =
        block.rows > tile_rows &&
        (block.rows > block.columns || (has_short_k(p) && block.rows > few_row_tiles * tile_rows));
    if (block.columns > column_unit(p) && !by_rows) {
      block.columns = round_up(block.columns / 2, column_unit(p));
    } else if (block.rows > tile_rows) {
      block.rows = round_up(block.rows / 2, tile_rows);
    } else {
      return;
    }
  }
}

}  // namespace

bool stays_unpacked(const Product& p) {
  if (p.quantized != nullptr)
    return p.m <= quantized_kernels().rows || !can_decode(*p.quantized) || p.quantized->how.rough;
  if (p.packed != nullptr) return is_coded(p) && p.m <= coded_kernels().rows;
  // Within the cache, panels are quicker: they let several chains of FMAs run side by side.
  constexpr std::int64_t cached_elements = 512 << 10;
  const bool in_cache = p.count * p.k * p.n <= cached_elements && p.n > panel_columns;
  return p.m <= max_unpacked_rows && p.right_k_stride == 1 &&
         (p.right_type == DType::f32 || (p.right_type == DType::bf16 && !in_cache));
}

Blocking choose_blocking(const Product& p, int threads) {
  const std::int64_t tile_rows = tile_kernels().tile_rows;
  if (p.m <= tile_rows && has_weights(p) && p.count == 1)
    return for_one_tile_of_weights(p, threads);
  Blocking block = p.m <= few_row_tiles * tile_rows ? for_few_rows(p) : for_many_rows(p);
  block.columns = even_part(p.n, block.columns, column_unit(p));
  block.rows = even_part(p.m, most_rows(p, block), tile_rows);
  if (threads > 1) cut_for_threads(p, threads, block);
  return block;
}

}  // namespace anybf16::cpu
