// The inner loops of reductions, pooling, depthwise convolution and streamed products. Each reads
// an arithmetic type and works in its accumulator type.
#pragma once

#include <cstdint>

#include "core/program.hpp"

namespace anybf16::cpu {

/// Folds `count` rows, in order, into a row of accumulators.
struct Fold {
  void* accumulators;
  bool fresh;  ///< Start from the identity, and not from what `accumulators` holds.
  const std::byte* const* rows;
  int count;
  std::int64_t columns;
  const void* factors = nullptr;
};

/// sums[p][j] = the sum over i, in order, of row(i, p)[j] * weights[i * weight_stride + j], where
/// row(i, p) is `steps[i] * p` bytes after `rows[i]`. The weights have the type of the rows.
struct WeightedFold {
  void* sums;
  const std::byte* const* rows;
  const std::int64_t* steps;
  int count;
  std::int64_t pixels;
  std::int64_t columns;
  const void* weights;
  std::int64_t weight_stride;
};

using FoldKernel = void (*)(const Fold&);

struct ReduceKernels {
  /// accumulators[j] = op(accumulators[j], rows[i][j]).
  FoldKernel across_rows;
  /// Reduces `length` contiguous elements, at most one run, to `*result`.
  void (*along_row)(const void* row, std::int64_t length, void* result);
};

struct ProductFolds {
  /// accumulators[j] += rows[i][j] * factors[i], with factors of the accumulator type.
  FoldKernel scaled;
  void (*weighted)(const WeightedFold&);
};

/// `op` is add, multiply, minimum or maximum.
ReduceKernels reduce_kernels(Op op, DType dtype);

ProductFolds product_folds(DType dtype);

}  // namespace anybf16::cpu
