// Arithmetic on shapes and strides.
#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"

namespace anybf16 {

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

/// The strides of a tensor without gaps whose axes lie in memory in `order`, slowest first.
Dims dense_strides(const Dims& shape, const Dims& order);

Dims row_major_strides(const Dims& shape);

/// NumPy's rule. Throws if the shapes do not broadcast.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// `axes` counted from the front. Throws if one is repeated or is not an axis of `rank`.
Dims resolve_axes(const Dims& axes, int rank);

/// The axes below `rank` that are not in `axes`, in order.
Dims other_axes(const Dims& axes, int rank);

/// `fresh`, a new row-major tensor, with its axes in the same order in memory as those of `model`.
Tensor laid_out_like(const Tensor& model, Tensor fresh);

}  // namespace anybf16
