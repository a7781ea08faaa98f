#include "backends/cpu/loop.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/shapes.hpp"

namespace anybf16::cpu {

Loop::Loop(Operands operands, Order order, std::int64_t tile_size)
    : MergedAxes(operands, order), operand_count_(static_cast<int>(operands.size())) {
  for (int i = 0; i < operand_count_; ++i) bases_[i] = operands[i]->data();

  for (; rank < 2; ++rank) {
    extents[rank] = 1;
    for (int i = 0; i < operand_count_; ++i) strides[rank][i] = size_of(operands[i]->dtype());
  }
  if (order == Order::memory && extents[1] > 1) face_transposed_operand(operands);
  set_tile_size(tile_size);
}

/// If an operand is contiguous along some axis other than the columns, makes that axis the rows.
void Loop::face_transposed_operand(Operands operands) {
  for (int i = 1; i < operand_count_; ++i) {
    const int size = size_of(operands[i]->dtype());
    if (std::abs(strides[0][i]) <= size) continue;
    for (int axis = 1; axis < rank; ++axis) {
      if (strides[axis][i] != size) continue;
      std::swap(extents[1], extents[axis]);
      for (int j = 0; j < operand_count_; ++j) std::swap(strides[1][j], strides[axis][j]);
      transposed_ = true;
      return;
    }
  }
}

void Loop::set_tile_size(std::int64_t tile_size) {
  // Enough rows to use each cache line of a transposed operand whole.
  const std::int64_t least_rows = transposed_ ? std::min<std::int64_t>(extents[1], 32) : 1;
  tile_extents_[0] = std::clamp<std::int64_t>(tile_size / least_rows, 1, extents[0]);
  tile_extents_[1] = std::clamp<std::int64_t>(tile_size / tile_extents_[0], 1, extents[1]);
  for (int axis : {0, 1}) tiles_along_[axis] = ceil_div(extents[axis], tile_extents_[axis]);
  tile_count_ = tiles_along_[0] * tiles_along_[1];
  for (int axis = 2; axis < rank; ++axis) tile_count_ *= extents[axis];
}

Loop::Tile Loop::tile(std::int64_t index) const {
  Tile tile;
  for (int i = 0; i < operand_count_; ++i) {
    tile.planes[i] = {bases_[i], strides[1][i], strides[0][i]};
  }
  std::int64_t starts[2] = {0, 0};
  for (int axis = 0; index > 0; ++axis) {
    const std::int64_t count = axis < 2 ? tiles_along_[axis] : extents[axis];
    std::int64_t position = index % count;
    index /= count;
    if (axis < 2) starts[axis] = position *= tile_extents_[axis];
    for (int i = 0; i < operand_count_; ++i) tile.planes[i].data += position * strides[axis][i];
  }
  tile.columns = std::min(tile_extents_[0], extents[0] - starts[0]);
  tile.rows = std::min(tile_extents_[1], extents[1] - starts[1]);
  return tile;
}

}  // namespace anybf16::cpu
