// Operations that slide a window over [batch, channels, spatial...] tensors. Their results have
// the channels last in memory, but with a pointwise filter or few channels they may be row-major.
#pragma once

#include <cstdint>
#include <string>

#include "anybf16/tensor.hpp"
#include "core/primitives.hpp"
#include "ops/epilogue.hpp"

namespace anybf16::ops {

using primitive::Window;

/// A convolution's weights: as a model gives them, or as the matrices of its products.
class Filter {
 public:
  /// `packed_from` is the filter's own shape if `weights` are such matrices, and else null.
  Filter(const Tensor& weights, const Dims* packed_from = nullptr)
      : weights_(weights), packed_from_(packed_from) {}

  const Tensor& weights() const { return weights_; }
  bool is_matrices() const { return packed_from_ != nullptr; }
  DType dtype() const { return weights_.dtype(); }
  const Dims& shape() const { return is_matrices() ? *packed_from_ : weights_.shape(); }
  std::int64_t shape(int axis) const { return shape()[axis]; }
  int rank() const { return shape().size(); }

  friend std::string format_as(const Filter& filter) {
    return fmt::format("{}{}", filter.dtype(), filter.shape());
  }

 private:
  const Tensor& weights_;
  const Dims* packed_from_;
};

/// Throws unless `window` has a sound entry for each spatial axis of `x`.
void check_window(const Window& window, const Tensor& x);

/// The spatial shape of the result. Throws if the window does not fit.
Dims window_positions(const Window& window, const Tensor& x);

/// Throws unless the first axis of `filter` splits into `groups`.
void check_groups(const Filter& filter, std::int64_t groups);

/// Throws unless `conv` can take operands of these shapes.
void check_filter(const Tensor& x, const Filter& filter, const Window& window, std::int64_t groups);

/// `filter` is [out channels, channels / groups, window size...]. `bias` is optional. If `memory`
/// is given and has the result's layout, the result is put there. It overlaps no operand.
Tensor conv(const Tensor& x, const Filter& filter, const Tensor& bias, const Window& window,
            std::int64_t groups, const Tensor& memory = {}, const Epilogue& epilogue = {});

/// A constant `filter` in the form that `conv` is fastest with.
Tensor pack_filter(const Tensor& filter, std::int64_t groups);

/// Whether that form is matrices, and not the same tensor with other strides.
bool packs_as_matrices(const Tensor& filter, std::int64_t groups);

/// With Op::maximum the result has the type of `x`; with Op::add, its accumulator type.
Tensor pool(Op op, const Tensor& x, const Window& window);

/// Where the first of the `maxima` of each window lies, if the axes of `x` have these `strides`. It
/// is -1 for a window that is all padding. The result is in main memory.
Tensor positions_of_maxima(const Tensor& x, const Tensor& maxima, const Window& window,
                           const Dims& strides);

}  // namespace anybf16::ops
