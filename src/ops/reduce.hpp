// Reductions, scans and selection along axes.
#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"
#include "core/program.hpp"

namespace anybf16::ops {

/// `op` is add, multiply, minimum or maximum. Several axes count as one, in row-major order.
/// Like the next two, it returns the accumulator type, for the caller to round once.
Tensor reduce(Op op, const Tensor& x, const Dims& axes, bool keep_axes);

Tensor mean(const Tensor& x, const Dims& axes, bool keep_axes);
Tensor log_sum_exp(const Tensor& x, const Dims& axes, bool keep_axes);

struct ScanOptions {
  bool exclusive = false;  ///< Each result leaves out its own element.
  bool reverse = false;
  bool keep_type = false;  ///< Rounds or wraps the result to the type of `x`.
};

/// Running sums or products.
Tensor scan(Op op, const Tensor& x, std::int64_t axis, const ScanOptions& options = {});

/// The position of the first largest or smallest element, or of the first NaN.
Tensor arg_best(const Tensor& x, const Dims& axes, bool keep_axes, bool largest);

/// The positions along `axis` of the `k` best elements, best first. NaN counts as the largest.
Tensor top_k(const Tensor& x, std::int64_t axis, std::int64_t k, bool largest);

}  // namespace anybf16::ops
