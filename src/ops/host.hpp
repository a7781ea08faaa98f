// Small tensors that are made or read on the host: shapes, axes, indices and scalars.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// `x` as a contiguous tensor of `dtype` in main memory.
Tensor on_host(const Tensor& x, DType dtype);

/// `value` rounded to `dtype`, with rank 0.
Tensor scalar(double value, DType dtype);

/// A broadcast scalar: it takes no memory.
Tensor full(const Dims& shape, double value, DType dtype);

Tensor from_ints(std::span<const std::int64_t> values);
Tensor from_doubles(std::span<const double> values);

/// 0, 1, ..., count - 1 as int64.
Tensor arange(std::int64_t count);

// The elements in row-major order. The first three need an integer type.
std::vector<std::int64_t> to_ints(const Tensor& x);
Dims to_dims(const Tensor& x);
std::int64_t to_int(const Tensor& x);
std::vector<double> to_doubles(const Tensor& x);
double to_double(const Tensor& x);

}  // namespace anybf16::ops
