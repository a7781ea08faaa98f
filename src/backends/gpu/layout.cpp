#include "backends/gpu/layout.hpp"

namespace anybf16::gpu {

Layout::Layout(MergedAxes::Operands operands, MergedAxes::Order order)
    : operand_count(std::ssize(operands)) {
  const MergedAxes axes(operands, order);
  for (int axis = 0; axis < axes.rank; ++axis) {
    words.push_back(axes.extents[axis]);
    for (int i = 0; i < operand_count; ++i)
      words.push_back(axes.strides[axis][i] / size_of(operands[i]->dtype()));
  }
  if (axes.rank == 0) words.assign(1 + operand_count, 1);
}

std::int64_t Layout::size() const {
  std::int64_t count = 1;
  for (int axis = 0; axis < rank(); ++axis) count *= extent(axis);
  return count;
}

}  // namespace anybf16::gpu
