#include "core/merged_axes.hpp"

namespace anybf16 {

MergedAxes::MergedAxes(Operands operands, Order order) {
  const Tensor& lead = *operands[0];
  if (order == Order::row_major || lead.is_contiguous()) {
    for (int axis = lead.rank() - 1; axis >= 0; --axis) add(operands, axis);
  } else {
    const Dims axes = lead.axes_by_stride();
    for (int i = lead.rank() - 1; i >= 0; --i) add(operands, static_cast<int>(axes[i]));
  }
}

void MergedAxes::add(Operands operands, int axis) {
  const std::int64_t extent = operands[0]->shape()[axis];
  if (extent == 1) return;
  bool merges = rank > 0;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const Tensor& operand = *operands[i];
    const int own_axis = axis + operand.rank() - operands[0]->rank();
    const bool repeats = own_axis < 0 || operand.shape()[own_axis] == 1;
    const std::int64_t stride =
        repeats ? 0 : operand.strides()[own_axis] * size_of(operand.dtype());
    strides[rank][i] = stride;
    merges = merges && stride == strides[rank - 1][i] * extents[rank - 1];
  }
  if (merges) {
    extents[rank - 1] *= extent;
  } else {
    extents[rank++] = extent;
  }
}

}  // namespace anybf16
