#include "backends/cpu/runtime/loop.hpp"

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
  if (order == Order::memory && extents[1] > 1) {
    face_transposed_operand(operands);
    avoid_small_tiles();
  }
  set_tile_size(tile_size);
}

/// If an operand is contiguous along some axis other than the columns, makes that axis the rows.
void Loop::face_transposed_operand(Operands operands) {
  for (int i = 1; i < operand_count_; ++i) {
    const int size = size_of(operands[i]->dtype());
    if (std::abs(strides[0][i]) <= size) continue;
    for (int axis = 1; axis < rank; ++axis) {
      if (strides[axis][i] != size) continue;
      row_axis_ = axis;
      transposed_ = true;
      return;
    }
  }
}

/// A tile of two short axes would take longer to start than to do, so a longer one gives the rows.
void Loop::avoid_small_tiles() {
  // Transposing in squares is worth more starts.
  const std::int64_t least_tile =
      transposed_ && std::min(extents[0], extents[row_axis_]) >= 4 ? 64 : 192;
  for (int axis = 1; axis < rank && extents[0] * extents[row_axis_] < least_tile; ++axis) {
    if (extents[axis] > 2 * extents[row_axis_]) row_axis_ = axis;
  }
}

void Loop::set_tile_size(std::int64_t tile_size) {
  // Enough rows to use each cache line of a transposed operand whole.
  const std::int64_t rows = extents[row_axis_];
  const std::int64_t least_rows = transposed_ ? std::min<std::int64_t>(rows, 32) : 1;
  std::fill_n(tile_extents_, rank, 1);
  std::copy_n(extents, rank, tiles_along_);
  tile_extents_[0] = std::clamp<std::int64_t>(tile_size / least_rows, 1, extents[0]);
  // The next tiles take what lies between these rows, which must stay in cache until then.
  constexpr std::int64_t cached_bytes = 12 << 10;
  const std::int64_t most_rows_apart =
      std::clamp<std::int64_t>(cached_bytes / (std::abs(strides[row_axis_][0]) + 1), 64, 256);
  tile_extents_[row_axis_] = std::clamp<std::int64_t>(
      tile_size / tile_extents_[0], 1, row_axis_ > 1 ? std::min(rows, most_rows_apart) : rows);
  for (const int axis : {0, row_axis_})
    tiles_along_[axis] = ceil_div(extents[axis], tile_extents_[axis]);
  tile_count_ = 1;
  for (int axis = 0; axis < rank; ++axis) tile_count_ *= tiles_along_[axis];
}

Loop::Tile Loop::tile(std::int64_t index) const {
  Tile tile;
  tile.columns = tile_extents_[0];
  tile.rows = tile_extents_[row_axis_];
  for (int i = 0; i < operand_count_; ++i) {
    tile.planes[i] = {bases_[i], strides[row_axis_][i], strides[0][i]};
  }
  for (int axis = 0; index > 0; ++axis) {
    if (tiles_along_[axis] == 1) continue;
    const std::int64_t start = index % tiles_along_[axis] * tile_extents_[axis];
    index /= tiles_along_[axis];
    if (axis == 0) tile.columns = std::min(tile.columns, extents[axis] - start);
    if (axis == row_axis_) tile.rows = std::min(tile.rows, extents[axis] - start);
    for (int i = 0; i < operand_count_; ++i) tile.planes[i].data += start * strides[axis][i];
  }
  return tile;
}

}  // namespace anybf16::cpu
