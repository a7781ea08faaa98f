// The discrete Fourier transform, of any length.
#pragma once

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// Of each column of `x`, which is [parts, length, columns] in f32 or f64. Part 0 is real, and part
/// 1, if it is there, is imaginary. The result has both. The inverse is not divided by the length.
Tensor fourier_transform(const Tensor& x, bool inverse);

}  // namespace anybf16::ops
