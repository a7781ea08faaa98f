#pragma once

#include "anybf16/tensor.hpp"

namespace anybf16::gpu {

/// to = from, on the current device.
void copy(const Tensor& from, const Tensor& to);

/// The unsigned type of the same size. Kernels that only move elements are compiled for these
/// alone.
DType bits_type(DType dtype);

}  // namespace anybf16::gpu
