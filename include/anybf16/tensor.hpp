#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "anybf16/dims.hpp"
#include "anybf16/dtype.hpp"

namespace anybf16 {

class Backend;

#pragma GCC visibility push(default)

/// The memory behind one or more tensors.
class Buffer {
 public:
  /// All but the first are constant matrices that only the CPU's products can read. A tensor in
  /// such a format has a shape, but no strides and no views.
  enum class Format : std::uint8_t { strided, panels, coded_panels };

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  virtual ~Buffer() = default;

  /// The bytes, or null if they are on a device or packed.
  std::byte* host() const { return host_; }

  /// The back end of the device that holds the bytes, or null for main memory.
  const Backend* device() const { return device_; }

  Format format() const { return format_; }

  /// Whether anybf16 allocated the bytes, and so may overwrite them once nothing else uses them.
  bool owned() const { return owned_; }

 protected:
  Buffer() = default;

  std::byte* host_ = nullptr;
  const Backend* device_ = nullptr;
  Format format_ = Format::strided;
  bool owned_ = false;
};

/// A strided view of a buffer. Copies of a tensor share its elements. Strides count elements and
/// may be zero or negative. An axis may be negative, to count from the end.
class Tensor {
 public:
  /// No tensor: what an omitted optional argument is.
  Tensor() = default;
  Tensor(std::shared_ptr<Buffer> buffer, DType dtype, const Dims& shape);

  /// Row-major, with unspecified contents.
  static Tensor empty(DType dtype, const Dims& shape);

  /// A row-major copy of the bytes at `data`.
  static Tensor copy_of(const void* data, DType dtype, const Dims& shape);

  /// A view of the caller's memory, which must be aligned for `dtype`. It must outlive the tensor,
  /// unless `owner` keeps it alive. Row-major if `strides` is not given.
  static Tensor borrow(const void* data, DType dtype, const Dims& shape,
                       const std::optional<Dims>& strides = {},
                       std::shared_ptr<const void> owner = {});

  explicit operator bool() const { return buffer_ != nullptr; }

  /// Lets go of the buffer, and becomes no tensor.
  void reset() { buffer_.reset(); }

  DType dtype() const { return dtype_; }
  int rank() const { return shape_.size(); }
  const Dims& shape() const { return shape_; }
  const Dims& strides() const { return strides_; }
  std::int64_t shape(std::int64_t axis) const { return shape_[resolve(axis)]; }
  std::int64_t stride(std::int64_t axis) const { return strides_[resolve(axis)]; }
  std::int64_t size() const { return size_; }
  std::int64_t bytes() const { return size_ * size_of(dtype_); }
  const Buffer* buffer() const { return buffer_.get(); }

  /// Whether the elements are in main memory. See `to_device` and `to_host`.
  bool is_on_host() const { return buffer_->device() == nullptr; }

  /// Bytes from the start of the buffer to the first element.
  std::int64_t offset() const { return offset_; }

  /// The first element of a tensor in main memory.
  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(buffer_->host() + offset_);
  }

  /// `axis` counted from the front. Throws if it is out of range.
  int resolve(std::int64_t axis) const {
    if (axis < -rank() || axis >= rank()) throw_bad_axis(axis);
    return static_cast<int>(axis < 0 ? axis + rank() : axis);
  }

  /// Whether the elements are in row-major order without gaps.
  bool is_contiguous() const;

  /// Whether writing to this tensor would change one of its elements and nothing else.
  bool is_sole_owner() const;

  /// The bytes of the buffer that the elements span, as [first, end).
  std::pair<std::int64_t, std::int64_t> span_in_buffer() const;

  /// The axes from the slowest-varying in memory to the fastest.
  Dims axes_by_stride() const;

  // Views. None of these copies an element.

  /// Axis i of the result is axis `order[i]`.
  Tensor transpose(const Dims& order) const;
  Tensor move_axis(std::int64_t from, std::int64_t to) const;
  /// `count` elements along `axis`: start, start + step, ...
  Tensor slice(std::int64_t axis, std::int64_t start, std::int64_t count,
               std::int64_t step = 1) const;
  Tensor flip(std::int64_t axis) const;
  /// Element `index` along `axis`, without that axis. A negative index counts from the end.
  Tensor at(std::int64_t axis, std::int64_t index) const;
  /// With a new axis of extent 1, which is `axis` of the result.
  Tensor unsqueeze(std::int64_t axis) const;
  Tensor broadcast_to(const Dims& shape) const;
  /// The same elements in row-major order under another shape, if strides can express that.
  std::optional<Tensor> try_reshape(const Dims& shape) const;
  /// The same view of another buffer, whose first byte stands for the one at `origin` in this one.
  Tensor rebased(std::shared_ptr<Buffer> buffer, std::int64_t origin) const;
  /// The same bits as another type of the same size.
  Tensor bit_cast(DType dtype) const;
  /// Unchecked: the caller keeps every element inside the buffer.
  Tensor as_strided(const Dims& shape, const Dims& strides) const;

 private:
  [[noreturn]] void throw_bad_axis(std::int64_t axis) const;

  std::shared_ptr<Buffer> buffer_;
  std::int64_t offset_ = 0;  // in bytes
  std::int64_t size_ = 0;
  Dims shape_;
  Dims strides_;
  DType dtype_ = DType::bf16;
};

/// The type and shape, like "bfloat16[2,3]".
std::string to_string(const Tensor& tensor);

#pragma GCC visibility pop

}  // namespace anybf16
