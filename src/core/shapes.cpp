#include "core/shapes.hpp"

#include <algorithm>

#include "base/check.hpp"

namespace anybf16 {

std::int64_t element_count(const Dims& shape) {
  // Leaves room to multiply any stride by an element's size, in an empty tensor too.
  constexpr std::int64_t limit = std::int64_t{1} << 56;
  std::int64_t count = 1;
  bool empty = false;
  for (const std::int64_t extent : shape) {
    require(extent >= 0, "shape {} has a negative extent", shape);
    empty |= extent == 0;
    const bool overflows = __builtin_mul_overflow(count, std::max<std::int64_t>(extent, 1), &count);
    require(!overflows && count <= limit, "shape {} has too many elements", shape);
  }
  return empty ? 0 : count;
}

std::string to_string(const Dims& dims) {
  return fmt::format("[{}]", fmt::join(dims.begin(), dims.end(), ","));
}

Dims dense_strides(const Dims& shape, const Dims& order) {
  Dims strides = shape;
  std::int64_t stride = 1;
  for (int i = shape.size() - 1; i >= 0; --i) {
    strides[order[i]] = stride;
    stride *= shape[order[i]];
  }
  return strides;
}

Dims row_major_strides(const Dims& shape) {
  return dense_strides(shape, Dims::range(0, shape.size()));
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  Dims result = a.size() >= b.size() ? a : b;
  const Dims& shorter = a.size() >= b.size() ? b : a;
  std::int64_t* extent = result.end() - shorter.size();
  for (const std::int64_t other : shorter) {
    if (*extent == 1) *extent = other;
    require(other == 1 || other == *extent, "shapes {} and {} do not broadcast", a, b);
    ++extent;
  }
  return result;
}

Dims resolve_axes(const Dims& axes, int rank) {
  Dims resolved;
  for (const std::int64_t axis : axes) {
    require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
    const std::int64_t from_front = axis < 0 ? axis + rank : axis;
    require(!resolved.contains(from_front), "axes {} name an axis twice", axes);
    resolved.push_back(from_front);
  }
  return resolved;
}

Dims other_axes(const Dims& axes, int rank) {
  Dims others;
  for (int axis = 0; axis < rank; ++axis) {
    if (!axes.contains(axis)) others.push_back(axis);
  }
  return others;
}

Tensor laid_out_like(const Tensor& model, Tensor fresh) {
  if (model.is_contiguous()) return fresh;
  return fresh.as_strided(fresh.shape(), dense_strides(fresh.shape(), model.axes_by_stride()));
}

}  // namespace anybf16
