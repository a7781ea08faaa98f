#include "anybf16/tensor.hpp"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "anybf16/sequence.hpp"
#include "base/check.hpp"
#include "core/host_memory.hpp"
#include "core/shapes.hpp"

namespace anybf16 {
namespace {

class BorrowedBuffer final : public Buffer {
 public:
  BorrowedBuffer(const void* data, std::shared_ptr<const void> owner) : owner_(std::move(owner)) {
    // An empty array may have no address, but a null host() means something else.
    host_ = static_cast<std::byte*>(data != nullptr ? const_cast<void*>(data) : this);
  }

 private:
  std::shared_ptr<const void> owner_;
};

}  // namespace

Tensor::Tensor(std::shared_ptr<Buffer> buffer, DType dtype, const Dims& shape)
    : buffer_(std::move(buffer)),
      size_(element_count(shape)),
      shape_(shape),
      strides_(row_major_strides(shape)),
      dtype_(dtype) {
  if (buffer_ != nullptr && buffer_->format() != Buffer::Format::strided) strides_ = {};
}

Tensor Tensor::empty(DType dtype, const Dims& shape) {
  Tensor tensor(nullptr, dtype, shape);
  tensor.buffer_ = std::make_shared<HostBuffer>(tensor.bytes());
  return tensor;
}

Tensor Tensor::copy_of(const void* data, DType dtype, const Dims& shape) {
  Tensor tensor = empty(dtype, shape);
  std::copy_n(static_cast<const std::byte*>(data), tensor.bytes(), tensor.data());
  return tensor;
}

Tensor Tensor::borrow(const void* data, DType dtype, const Dims& shape,
                      const std::optional<Dims>& strides, std::shared_ptr<const void> owner) {
  Tensor tensor(std::make_shared<BorrowedBuffer>(data, std::move(owner)), dtype, shape);
  require(data != nullptr || tensor.size_ == 0, "the data of {} is null", tensor);
  require(reinterpret_cast<std::uintptr_t>(data) % size_of(dtype) == 0,
          "the data of {} is not aligned to {} bytes", tensor, size_of(dtype));
  if (strides) {
    require(strides->size() == shape.size(), "strides {} do not suit {}", *strides, tensor);
    tensor.strides_ = *strides;
  }
  return tensor;
}

void Tensor::throw_bad_axis(std::int64_t axis) const {
  fail("axis {} is out of range for {}", axis, *this);
}

bool Tensor::is_contiguous() const {
  std::int64_t expected = 1;
  for (int axis = rank() - 1; axis >= 0; --axis) {
    if (shape_[axis] != 1 && strides_[axis] != expected) return size_ == 0;
    expected *= shape_[axis];
  }
  return true;
}

bool Tensor::is_sole_owner() const {
  return buffer_.use_count() == 1 && buffer_->owned() &&
         (is_contiguous() || transpose(axes_by_stride()).is_contiguous());
}

std::pair<std::int64_t, std::int64_t> Tensor::span_in_buffer() const {
  if (size_ == 0) return {offset_, offset_};
  std::pair span{offset_, offset_ + size_of(dtype_)};
  for (int axis = 0; axis < rank(); ++axis) {
    const std::int64_t reach = (shape_[axis] - 1) * strides_[axis] * size_of(dtype_);
    (reach < 0 ? span.first : span.second) += reach;
  }
  return span;
}

Dims Tensor::axes_by_stride() const {
  // An insertion sort that steps over axes with no place of their own in memory.
  const auto placed = [&](std::int64_t axis) { return shape_[axis] > 1 && strides_[axis] != 0; };
  Dims order = Dims::range(0, rank());
  for (int next = 1; next < rank(); ++next) {
    if (!placed(order[next])) continue;
    int position = next;
    for (int earlier = next - 1; earlier >= 0; --earlier) {
      if (!placed(order[earlier])) continue;
      if (std::abs(strides_[order[earlier]]) >= std::abs(strides_[order[position]])) break;
      std::swap(order[earlier], order[position]);
      position = earlier;
    }
  }
  return order;
}

Tensor Tensor::transpose(const Dims& order) const {
  require(order.size() == rank(), "{} is not an order of the axes of {}", order, *this);
  const Dims axes = resolve_axes(order, rank());
  Tensor view = *this;
  for (int i = 0; i < rank(); ++i) {
    view.shape_[i] = shape_[axes[i]];
    view.strides_[i] = strides_[axes[i]];
  }
  return view;
}

Tensor Tensor::move_axis(std::int64_t from, std::int64_t to) const {
  const int source = resolve(from);
  Tensor view = *this;
  for (Dims* dims : {&view.shape_, &view.strides_}) {
    const std::int64_t moved = (*dims)[source];
    dims->erase(source);
    dims->insert(resolve(to), moved);
  }
  return view;
}

Tensor Tensor::slice(std::int64_t axis, std::int64_t start, std::int64_t count,
                     std::int64_t step) const {
  const int a = resolve(axis);
  Tensor view = *this;
  view.shape_[a] = count;
  view.size_ = element_count(view.shape_);
  if (count == 0) return view;
  const auto inside = [&](__int128 index) { return index >= 0 && index < shape_[a]; };
  require(inside(start) && inside(start + __int128{count - 1} * step),
          "{} elements from {} in steps of {} do not fit axis {} of {}", count, start, step, axis,
          *this);
  view.offset_ += start * strides_[a] * size_of(dtype_);
  if (count > 1) view.strides_[a] *= step;
  return view;
}

Tensor Tensor::flip(std::int64_t axis) const {
  return slice(axis, shape(axis) - 1, shape(axis), -1);
}

Tensor Tensor::at(std::int64_t axis, std::int64_t index) const {
  const int a = resolve(axis);
  require(index >= -shape_[a] && index < shape_[a], "index {} is out of range for axis {} of {}",
          index, axis, *this);
  Tensor view = slice(a, index < 0 ? index + shape_[a] : index, 1);
  view.shape_.erase(a);
  view.strides_.erase(a);
  return view;
}

Tensor Tensor::unsqueeze(std::int64_t axis) const {
  if (axis < -rank() - 1 || axis > rank()) throw_bad_axis(axis);
  const int a = static_cast<int>(axis < 0 ? axis + rank() + 1 : axis);
  Tensor view = *this;
  view.shape_.insert(a, 1);
  view.strides_.insert(a, 0);
  return view;
}

Tensor Tensor::broadcast_to(const Dims& shape) const {
  const int added = shape.size() - rank();
  require(added >= 0, "{} does not broadcast to {}", *this, shape);
  Dims strides = Dims::filled(shape.size(), 0);
  for (int axis = 0; axis < rank(); ++axis) {
    if (shape_[axis] == 1) continue;
    require(shape_[axis] == shape[added + axis], "{} does not broadcast to {}", *this, shape);
    strides[added + axis] = strides_[axis];
  }
  return as_strided(shape, strides);
}

std::optional<Tensor> Tensor::try_reshape(const Dims& shape) const {
  require(element_count(shape) == size_, "cannot reshape {} to {}", *this, shape);
  if (is_contiguous()) return as_strided(shape, row_major_strides(shape));

  // From the last axis back, carve each new axis out of a run of evenly spaced elements. A run
  // grows by taking in the next old axis, which must continue its spacing.
  Dims strides = shape;
  int old_axis = rank();
  std::int64_t run = 1;
  std::int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    while (run % shape[axis] != 0) {
      --old_axis;
      if (shape_[old_axis] == 1) continue;
      if (run == 1) stride = strides_[old_axis];
      if (strides_[old_axis] != stride * run) return std::nullopt;
      run *= shape_[old_axis];
    }
    strides[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return as_strided(shape, strides);
}

Tensor Tensor::rebased(std::shared_ptr<Buffer> buffer, std::int64_t origin) const {
  Tensor view = *this;
  view.buffer_ = std::move(buffer);
  view.offset_ -= origin;
  return view;
}

Tensor Tensor::bit_cast(DType dtype) const {
  require(size_of(dtype) == size_of(dtype_), "cannot view {} as {}: their sizes differ", dtype_,
          dtype);
  Tensor view = *this;
  view.dtype_ = dtype;
  return view;
}

Tensor Tensor::as_strided(const Dims& shape, const Dims& strides) const {
  Tensor view = *this;
  view.size_ = element_count(shape);
  view.shape_ = shape;
  view.strides_ = strides;
  return view;
}

std::string to_string(const Tensor& tensor) {
  if (is_sequence(tensor))
    return fmt::format("a sequence of {} {}", items_of(tensor).size(), tensor.dtype());
  if (is_empty_optional(tensor)) return fmt::format("an empty optional {}", tensor.dtype());
  return tensor ? fmt::format("{}{}", tensor.dtype(), tensor.shape()) : "no tensor";
}

}  // namespace anybf16
