#pragma once

#include <optional>

#include "ops/window.hpp"

namespace anybf16::graph {

/// A window as a model describes it. What that leaves open depends on the input's shape.
struct WindowAttributes {
  /// The last two pad so that the result has the input's extents over the strides, with any odd
  /// element after or before.
  enum class AutoPad { none, valid, same_upper, same_lower };

  std::optional<Dims> size = {};
  std::optional<Dims> strides = {};
  std::optional<Dims> dilations = {};
  std::optional<Dims> pads = {};  ///< Those before each axis, and then those after.
  std::optional<Dims> output_padding = {};
  std::optional<Dims> output_shape = {};
  AutoPad auto_pad = AutoPad::none;
  bool ceil_mode = false;

  /// With the pads that the model asks for. `filter` is null for pooling.
  ops::Window padded(const Tensor& x, const ops::Filter* filter = nullptr) const;

  /// With the further padding that lets `ceil_mode` have its last window, unless that one would
  /// start outside the input.
  ops::Window pooling(const Tensor& x) const;

  ops::Window transposed(const Tensor& x, const ops::Filter& filter) const;

 private:
  bool keeps_size() const { return auto_pad >= AutoPad::same_upper; }
  ops::Window as_given(const Tensor& x, const ops::Filter* filter) const;
  void share_padding(ops::Window& window, int axis, std::int64_t total) const;
};

}  // namespace anybf16::graph
