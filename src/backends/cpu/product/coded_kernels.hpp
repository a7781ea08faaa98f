// A lossless code of 12 bits for bf16 weights.
//
// A weight keeps its low byte. Its high byte, which has the sign and seven exponent bits, becomes
// 4 bits: the sign, and the choice of one of eight magnitudes. A weight with any other magnitude
// gets a patch, which is applied before the weight is used.
//
// Weights lie in bands of columns. A band is one run of memory, with `step_bytes` for each step of
// its panels. The order within a step depends on the target.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backends/cpu/product/tile_kernels.hpp"

namespace anybf16::cpu {

inline constexpr std::int64_t band_columns = 64;
inline constexpr std::int64_t step_bytes = band_columns * 3;

/// The high byte for each 4-bit code. The last eight are the first with the sign set.
using CodeTable = std::array<std::uint8_t, 16>;

/// The high byte of one weight.
struct Patch {
  static constexpr std::int64_t max_steps = (1 << 17) - 1;

  std::uint32_t high : 8;
  std::uint32_t half : 7;  ///< Counts the halves of the step's words, in memory order.
  std::uint32_t step : 17;
};

/// Some steps of one band.
struct CodedPanels {
  const CodeTable* table;
  const std::byte* bytes;  ///< Of the first step.
  std::int64_t first_step;
  /// From that step on, in order. They end with one for the step `max_steps`.
  const Patch* patches;
};

/// What `pack_left` has made.
struct LeftTile {
  const std::uint32_t* words;
  int rows;
  bool is_for_dot;
};

struct SumRows {
  float* start;
  std::int64_t stride;
};

struct CodedKernels {
  /// The most rows that `multiply` takes.
  int rows;
  /// Codes the panels of a band from `first_step` on, and appends the patches.
  void (*encode)(Panels from, std::int64_t first_step, std::int64_t steps, const CodeTable& table,
                 std::byte* to, std::vector<Patch>& patches);
  void (*decode)(const CodedPanels& from, std::int64_t steps, Panels to);
  /// Like `multiply_pairs`, on the band's columns, which start at `column` of the sums.
  void (*multiply)(const TileProduct& tile, const CodedPanels& right, std::int64_t column);
  /// Sets `sums` to the products of all the tiles' rows with a band of `k` terms. It decodes a
  /// chunk that fits the L1 cache, and fetches the next while it multiplies by that one.
  void (*multiply_tiles)(std::span<const LeftTile> left, std::int64_t k, const CodedPanels& right,
                         SumRows sums);
};

const CodedKernels& coded_kernels();

}  // namespace anybf16::cpu
