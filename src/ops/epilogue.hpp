// Elementwise work that follows a product, a convolution or a norm.
#pragma once

#include <vector>

#include "ops/devices.hpp"

namespace anybf16::ops {

struct Epilogue {
  /// Null for none. Its input 0 is the result of the operation before it.
  const Program* program = nullptr;
  Inputs operands = {};  ///< Its other inputs.

  /// As a pass of its own.
  Tensor apply(Tensor x) const;

  /// Whether broadcasting leaves a result of this shape as it is.
  bool keeps(const Dims& shape) const;
};

/// An attempt to run an epilogue within the kernel that makes its input.
class Fusion {
 public:
  /// The input has `shape`, and the type `dtype`. The kernel sees it as a matrix whose columns are
  /// the axes from `column_axis` on. With `channels_last`, axis 1 moves to the end before that.
  Fusion(const Epilogue& epilogue, DType dtype, const Dims& shape, int column_axis,
         bool channels_last = false);

  explicit operator bool() const { return static_cast<bool>(out_); }

  /// Contiguous, with the axes in the kernel's order.
  const Tensor& out() const { return out_; }

  /// `work` must write to a view of `out()`.
  template <class Primitive>
  bool try_launch(const Primitive& work) const {
    return current_backend().try_launch(
        primitive::Fused<Primitive>{work, {*epilogue_.program, operands_}});
  }

 private:
  const Epilogue& epilogue_;
  std::vector<Tensor> operands_;
  Tensor out_;
};

}  // namespace anybf16::ops
