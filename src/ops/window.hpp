// Operations that slide a window over [batch, channels, spatial...] tensors. Their results have
// the channels last in memory, but with a pointwise filter or few channels they may be row-major.
#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"
#include "core/primitives.hpp"

namespace anybf16::ops {

using primitive::Window;

/// Throws unless `window` has a sound entry for each spatial axis of `x`.
void check_window(const Window& window, const Tensor& x);

/// Throws unless the first axis of `filter` splits into `groups`.
void check_groups(const Tensor& filter, std::int64_t groups);

/// `filter` is [out channels, channels / groups, window size...]. `bias` is optional. If `memory`
/// is given and has the result's layout, the result is put there. It overlaps no operand.
Tensor conv(const Tensor& x, const Tensor& filter, const Tensor& bias, const Window& window,
            std::int64_t groups, const Tensor& memory = {});

/// A constant `filter` in the form that `conv` is fastest with. Nothing else can read the result.
Tensor pack_filter(const Tensor& filter, std::int64_t groups);

/// With Op::maximum the result has the type of `x`; with Op::add, its accumulator type.
Tensor pool(Op op, const Tensor& x, const Window& window);

/// Where the first of the `maxima` of each window lies, if the axes of `x` have these `strides`. It
/// is -1 for a window that is all padding. The result is in main memory.
Tensor positions_of_maxima(const Tensor& x, const Tensor& maxima, const Window& window,
                           const Dims& strides);

}  // namespace anybf16::ops
