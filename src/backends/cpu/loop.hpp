// Walking several strided tensors in step.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "anybf16/tensor.hpp"

namespace anybf16::cpu {

/// A two-dimensional piece of one tensor. Strides are in bytes.
struct Plane {
  std::byte* data;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

/// The positions of a shape, with as many axes merged as the operands' strides allow, cut into
/// tiles of rows and columns.
class Loop {
 public:
  static constexpr int max_operands = 17;

  enum class Order {
    row_major,  ///< Tiles, and the elements in them, come in row-major order.
    fastest,    ///< Columns follow the memory of operand 0, and tiles suit a transposed operand.
  };

  struct Tile {
    std::int64_t rows;
    std::int64_t columns;
    Plane planes[max_operands];
  };

  /// The shape is that of operand 0. The others broadcast to it, or have extra extent where it has
  /// extent 1. A tile has at most `tile_size` elements.
  Loop(std::span<const Tensor* const> operands, Order order, std::int64_t tile_size);

  std::int64_t tile_count() const { return tile_count_; }
  Tile tile(std::int64_t index) const;

 private:
  void add_axis(std::span<const Tensor* const> operands, int axis);
  void face_transposed_operand(std::span<const Tensor* const> operands);
  void set_tile_size(std::int64_t tile_size);

  // Axis 0 is the columns and axis 1 the rows. There are always at least those two.
  int rank_ = 0;
  int operand_count_;
  bool transposed_ = false;
  std::int64_t extents_[max_rank];
  std::int64_t strides_[max_rank][max_operands];
  std::byte* bases_[max_operands];
  std::int64_t tile_extents_[2];
  std::int64_t tiles_along_[2];
  std::int64_t tile_count_;
};

}  // namespace anybf16::cpu
