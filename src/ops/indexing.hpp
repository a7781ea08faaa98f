// Gather and scatter, as ONNX defines them. An index out of range is an error.
#pragma once

#include <cstdint>
#include <optional>

#include "anybf16/tensor.hpp"
#include "core/program.hpp"

namespace anybf16::ops {

Tensor gather(const Tensor& x, const Tensor& indices, std::int64_t axis);
/// Like `gather` along axis 0 of the transpose of `matrix`, which may be packed.
Tensor gather_columns(const Tensor& matrix, const Tensor& indices);
Tensor gather_elements(const Tensor& x, const Tensor& indices, std::int64_t axis);
Tensor gather_nd(const Tensor& x, const Tensor& indices, std::int64_t batch_axes);

// These work in place if `x` is the sole owner of its buffer. With `combine`, the updates of a
// place accumulate and round once.
Tensor scatter_elements(Tensor x, const Tensor& indices, const Tensor& updates, std::int64_t axis,
                        std::optional<Op> combine = {});
Tensor scatter_nd(Tensor x, const Tensor& indices, const Tensor& updates,
                  std::optional<Op> combine = {});

/// Writes each item of `updates`, along axis 0, from its own start along `axis` of `x`.
Tensor scatter_ranges(Tensor x, const Tensor& starts, const Tensor& updates, std::int64_t axis);

}  // namespace anybf16::ops
