#pragma once

#include <cstdint>

#include "ops/window.hpp"

namespace anybf16::ops {

/// `x` is [batch, channels, spatial...], and `filter` [channels, out channels / groups, window
/// size...]. The window's pads are cropped from the full result, and may be negative.
Tensor conv_transpose(const Tensor& x, const Filter& filter, const Tensor& bias,
                      const Window& window, std::int64_t groups);

/// A constant `filter` in the form that `conv_transpose` is fastest with.
Tensor pack_transposed_filter(const Tensor& filter, std::int64_t groups);

/// Whether that form is matrices, and not the same tensor with other strides.
bool packs_transposed_as_matrices(const Tensor& filter, std::int64_t groups);

}  // namespace anybf16::ops
