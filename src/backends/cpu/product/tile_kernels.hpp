// The register tiles of a matrix product, and the packing that feeds them.
//
// The right operand is packed in panels of 16 columns. A panel has one line of 16 words for each
// step. A word is an f32, or a pair of bf16 for two successive k, the earlier in the high half.
//
// The left operand is packed a tile at a time, as [contraction block][tile row][`row_words`]. Its
// words are f32, or pairs for the native dot product. `IndexedRows` have such words, unpacked.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/primitives.hpp"

namespace anybf16::cpu {

inline constexpr std::int64_t panel_columns = 16;
/// Packed columns are padded with zeros to a multiple of this, which every tile's width divides.
inline constexpr std::int64_t column_multiple = 32;
inline constexpr int max_tile_rows = 12;
inline constexpr int max_unpacked_rows = 2;
/// One cache line more than a block, so that the rows of a tile fall in different cache sets.
inline constexpr std::int64_t row_words = contraction_block + 16;

struct Panels {
  std::uint32_t* words;
  std::int64_t stride;  ///< Words from one panel to the next.

  std::uint32_t* at(std::int64_t step, std::uint64_t column) const {
    return words + column / panel_columns * stride + step * panel_columns + column % panel_columns;
  }
};

/// The words from one panel to the next, for `steps` steps. The spare line keeps the panels from
/// sharing cache sets.
constexpr std::int64_t panel_stride(std::int64_t steps) { return (steps + 1) * panel_columns; }

/// Evenly spaced stretches of memory.
struct StridedBytes {
  const std::byte* start = nullptr;
  std::int64_t count = 0;
  std::int64_t bytes = 0;
  std::int64_t stride = 0;
};

/// Brings the next block of an operand from memory to the L2 cache, a little with each part of the
/// work on this one. Otherwise the FMAs and the memory would take turns to be idle.
class Prefetcher {
 public:
  Prefetcher() = default;
  /// To be done after `parts` calls of `advance`.
  Prefetcher(const StridedBytes& runs, std::int64_t parts)
      : runs_(runs),
        lines_(std::min<std::int64_t>(runs.count * (runs.bytes / 64 + 1) / parts + 1, 64)) {}

  void advance() {
    for (std::int64_t i = 0; i < lines_ && runs_.count > 0; ++i) {
      __builtin_prefetch(runs_.start + done_, 0, 2);
      done_ += 64;
      if (done_ < runs_.bytes) continue;
      done_ = 0;
      runs_.start += runs_.stride;
      --runs_.count;
    }
  }

 private:
  StridedBytes runs_;
  std::int64_t lines_ = 0;
  std::int64_t done_ = 0;
};

/// k by n elements in memory. Strides count elements, and one of them is 1.
struct Block {
  const std::byte* data;
  std::int64_t k;
  std::int64_t n;
  std::int64_t k_stride;
  std::int64_t n_stride;
};

/// Adds the products of `k` terms to `rows` by `columns` sums, one contraction block at a time.
struct TileProduct {
  const std::uint32_t* left;
  Panels right;
  int rows;
  std::int64_t columns;  ///< A multiple of `panel_columns`.
  std::int64_t k;
  float* sums;
  std::int64_t sums_stride;
  bool fresh;  ///< The first block replaces `sums`.
  /// If set, is advanced for each contraction block of each `tile_columns`.
  Prefetcher* prefetcher = nullptr;
};

/// A left operand that is not packed: term i of row r is `offsets[i]` elements after `starts[r]`.
struct IndexedRows {
  const std::byte* starts[max_tile_rows] = {};
  const std::int32_t* offsets;
};

/// Rows of sums, and where they go once they are complete.
struct TileResult {
  float* sums;
  std::int64_t sums_stride;
  const float* bias;  ///< Null for none.
  std::byte* out;
  std::int64_t out_stride;  ///< In elements.
  DType dtype;
  int rows;
  std::int64_t columns;
};

/// Where there is a `dot_pairs`, the functions that make pairs return the least biased exponent of
/// a nonzero element.
struct TileKernels {
  int tile_rows;
  int tile_columns;
  void (*pack_floats)(const Block& from, Panels to);
  int (*pack_pairs)(const Block& from, Panels to);
  int (*pack_left_pairs)(const std::byte* const* rows, int count, std::int64_t k,
                         std::uint32_t* to);
  void (*pack_left_widened)(const std::byte* const* rows, int count, std::int64_t k,
                            std::uint32_t* to);
  void (*pack_left_floats)(const std::byte* const* rows, int count, std::int64_t k,
                           std::uint32_t* to);
  /// Each run of bf16 goes `stride` bytes after the one before: as pairs, or as f32.
  int (*swap_pairs)(const StridedBytes& from, std::byte* to, std::int64_t stride);
  int (*widen)(const StridedBytes& from, std::byte* to, std::int64_t stride);
  void (*multiply_floats)(const TileProduct&);
  /// f32 on the left, with -0 after an odd k; pairs on the right.
  void (*multiply_pairs)(const TileProduct&);
  /// The same for `max_unpacked_rows` at most, with bf16 that is contiguous along k on the right.
  void (*multiply_unpacked)(const TileProduct&, const Block& right);
  /// And with f32 there.
  void (*multiply_unpacked_floats)(const TileProduct&, const Block& right);
  /// Pairs on both sides. Null if the target has no such instruction.
  void (*dot_pairs)(const TileProduct&);
  /// `multiply_pairs` and `dot_pairs`, on the results of `widen` and `swap_pairs`.
  void (*multiply_indexed)(const TileProduct&, const IndexedRows&);
  void (*dot_indexed)(const TileProduct&, const IndexedRows&);
  /// Adds the bias, and rounds.
  void (*finish)(const TileResult&);
};

const TileKernels& tile_kernels();

using TileMultiply = void (*)(const TileProduct&);

/// `count` rows of `k` contiguous elements.
struct LeftRows {
  const std::byte* const* starts;
  int count;
  std::int64_t k;
  DType dtype;
};

/// What a left operand will be multiplied by.
struct RightForm {
  std::optional<int> least_exponent;  ///< Given if the panels hold pairs, and not f32.
  bool may_use_dot;
};

/// Packs a tile's left operand, and returns the kernel for the form that it chose.
TileMultiply pack_left(const LeftRows& left, const RightForm& right, std::uint32_t* to);

/// The bytes that `pack_left` needs.
std::int64_t left_bytes(std::int64_t terms);

/// Whether `dot_pairs` gives the bits of `multiply_pairs` on operands with these least exponents.
/// The instruction is two FMAs that flush subnormals. A bf16 with biased exponent e is a multiple
/// of 2^(e - 134). If every product is a multiple of 2^-126, so is every sum, and none is
/// subnormal.
constexpr bool dot_is_exact(int left_exponent, int right_exponent) {
  return left_exponent > 0 && right_exponent > 0 && left_exponent + right_exponent >= 2 * 134 - 126;
}

}  // namespace anybf16::cpu
