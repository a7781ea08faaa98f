// Products with the strips of a KeyBlock.
#pragma once

#include <cstdint>

#include "core/optional_primitives.hpp"

namespace anybf16::cpu {

/// One FMA chain for each of `rows` by `KeyBlock::strip_columns` sums.
struct StripProduct {
  const float* left;
  std::int64_t left_stride;
  int rows;
  const std::uint16_t* right;  ///< [terms, strip_columns] in bf16.
  std::int64_t terms;          ///< That every row takes.
  /// If set, how many terms each row takes in all. These never fall from one row to the next.
  const std::int64_t* ends;
  float* sums;
  std::int64_t sums_stride;
  bool fresh;  ///< The chains replace the sums. Otherwise they are added.
};

struct StripKernels {
  int rows;  ///< The most that `multiply` takes.
  void (*multiply)(const StripProduct&);
};

const StripKernels& strip_kernels();

}  // namespace anybf16::cpu
