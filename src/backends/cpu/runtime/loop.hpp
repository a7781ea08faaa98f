// Walking several strided tensors in step.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/merged_axes.hpp"

namespace anybf16::cpu {

/// A two-dimensional piece of one tensor. Strides are in bytes.
struct Plane {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// Merged axes, cut into tiles of rows and columns. In row-major order, so are the tiles and the
/// elements in them. In memory order, the tiles suit a transposed operand or short axes.
class Loop : MergedAxes {
 public:
  using MergedAxes::max_operands;
  using MergedAxes::Order;

  struct Tile {
    std::int64_t rows;
    std::int64_t columns;
    Plane planes[max_operands];
  };

  /// A tile has at most `tile_size` elements.
  Loop(Operands operands, Order order, std::int64_t tile_size);

  std::int64_t tile_count() const { return tile_count_; }
  Tile tile(std::int64_t index) const;

 private:
  void face_transposed_operand(Operands operands);
  void avoid_small_tiles();
  void set_tile_size(std::int64_t tile_size);

  int operand_count_;
  /// Axis 0 is the columns, and this one the rows. There are always at least two axes.
  int row_axis_ = 1;
  bool transposed_ = false;

  std::byte* bases_[max_operands];
  std::int64_t tile_extents_[max_rank];
  std::int64_t tiles_along_[max_rank];
  std::int64_t tile_count_;
};

}  // namespace anybf16::cpu
