// Exact products and convolutions of 8-bit integers less their zero points, with i32 results.
//
// The operands are those differences, as i16. So none is past 255 in magnitude.
#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"
#include "core/primitives.hpp"

namespace anybf16::ops {

/// [..., k, n] in the layout that `integer_matmul` reads.
Tensor arrange_integer_matrix(const Tensor& b);

/// a @ b as in NumPy. `b_shape` is that of b before it was arranged, and has two axes or more.
Tensor integer_matmul(const Tensor& a, const Tensor& arranged, const Dims& b_shape);

/// [out channels, channels / groups, window size...] in the layout that `integer_conv` reads.
Tensor arrange_integer_filter(const Tensor& filter, std::int64_t groups);

/// Of [batch, channels, spatial...]. `filter_shape` is that of the filter before it was arranged.
Tensor integer_conv(const Tensor& x, const Tensor& arranged, const Dims& filter_shape,
                    const primitive::Window& window, std::int64_t groups);

}  // namespace anybf16::ops
