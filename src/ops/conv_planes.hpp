// Convolution with few output channels or few terms. The Conv primitive puts output channels side
// by side in its vectors, and would leave most of each empty. Here pixels lie side by side: the
// filter is the left operand of a product, and the windows are the columns of the right one. The
// terms come in the same order, so the bits are the same.
#pragma once

#include <cstdint>

#include "ops/window.hpp"

namespace anybf16::ops {

/// Whether a filter is of that kind.
bool suits_planes(const Tensor& filter, std::int64_t groups);

/// As `conv`, with checked arguments. `bias` is in the accumulator type, and `out` is row-major.
void conv_planes(const Tensor& x, const Tensor& filter, const Tensor& bias, const Window& window,
                 std::int64_t groups, const Tensor& out);

}  // namespace anybf16::ops
