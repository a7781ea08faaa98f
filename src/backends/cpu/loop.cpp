#include "backends/cpu/loop.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "core/shapes.hpp"

namespace anybf16::cpu {

Loop::Loop(std::span<const Tensor* const> operands, Order order, std::int64_t tile_size)
    : operand_count_(static_cast<int>(operands.size())) {
  const Tensor& lead = *operands[0];
  for (int i = 0; i < operand_count_; ++i) bases_[i] = operands[i]->data();

  if (order == Order::row_major || lead.is_contiguous()) {
    for (int axis = lead.rank() - 1; axis >= 0; --axis) add_axis(operands, axis);
  } else {
    const Dims axes = lead.axes_by_stride();
    for (int i = lead.rank() - 1; i >= 0; --i) add_axis(operands, static_cast<int>(axes[i]));
  }
  for (; rank_ < 2; ++rank_) {
    extents_[rank_] = 1;
    for (int i = 0; i < operand_count_; ++i) strides_[rank_][i] = size_of(operands[i]->dtype());
  }
  if (order == Order::fastest && extents_[1] > 1) face_transposed_operand(operands);
  set_tile_size(tile_size);
}

void Loop::add_axis(std::span<const Tensor* const> operands, int axis) {
  const std::int64_t extent = operands[0]->shape()[axis];
  if (extent == 1) return;
  bool merges = rank_ > 0;
  for (int i = 0; i < operand_count_; ++i) {
    const Tensor& operand = *operands[i];
    const int own_axis = axis + operand.rank() - operands[0]->rank();
    const bool repeats = own_axis < 0 || operand.shape()[own_axis] == 1;
    const std::int64_t stride =
        repeats ? 0 : operand.strides()[own_axis] * size_of(operand.dtype());
    strides_[rank_][i] = stride;
    merges = merges && stride == strides_[rank_ - 1][i] * extents_[rank_ - 1];
  }
  if (merges) {
    extents_[rank_ - 1] *= extent;
  } else {
    extents_[rank_++] = extent;
  }
}

/// If an operand is contiguous along some axis other than the columns, makes that axis the rows.
void Loop::face_transposed_operand(std::span<const Tensor* const> operands) {
  for (int i = 1; i < operand_count_; ++i) {
    const int size = size_of(operands[i]->dtype());
    if (std::abs(strides_[0][i]) <= size) continue;
    for (int axis = 1; axis < rank_; ++axis) {
      if (strides_[axis][i] != size) continue;
      std::swap(extents_[1], extents_[axis]);
      for (int j = 0; j < operand_count_; ++j) std::swap(strides_[1][j], strides_[axis][j]);
      transposed_ = true;
      return;
    }
  }
}

void Loop::set_tile_size(std::int64_t tile_size) {
  // Enough rows to use each cache line of a transposed operand whole.
  const std::int64_t least_rows = transposed_ ? std::min<std::int64_t>(extents_[1], 32) : 1;
  tile_extents_[0] = std::clamp<std::int64_t>(tile_size / least_rows, 1, extents_[0]);
  tile_extents_[1] = std::clamp<std::int64_t>(tile_size / tile_extents_[0], 1, extents_[1]);
  for (int axis : {0, 1}) tiles_along_[axis] = ceil_div(extents_[axis], tile_extents_[axis]);
  tile_count_ = tiles_along_[0] * tiles_along_[1];
  for (int axis = 2; axis < rank_; ++axis) tile_count_ *= extents_[axis];
}

Loop::Tile Loop::tile(std::int64_t index) const {
  Tile tile;
  for (int i = 0; i < operand_count_; ++i) {
    tile.planes[i] = {bases_[i], strides_[1][i], strides_[0][i]};
  }
  std::int64_t starts[2] = {0, 0};
  for (int axis = 0; index > 0; ++axis) {
    const std::int64_t count = axis < 2 ? tiles_along_[axis] : extents_[axis];
    std::int64_t position = index % count;
    index /= count;
    if (axis < 2) starts[axis] = position *= tile_extents_[axis];
    for (int i = 0; i < operand_count_; ++i) tile.planes[i].data += position * strides_[axis][i];
  }
  tile.columns = std::min(tile_extents_[0], extents_[0] - starts[0]);
  tile.rows = std::min(tile_extents_[1], extents_[1] - starts[1]);
  return tile;
}

}  // namespace anybf16::cpu
