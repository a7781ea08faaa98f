#pragma once

#include <cstdint>
#include <vector>

#include "core/merged_axes.hpp"

namespace anybf16::gpu {

/// Merged axes as the kernels' `advance` reads them.
struct Layout {
  Layout(MergedAxes::Operands operands, MergedAxes::Order order);

  /// There is at least one axis.
  std::int64_t rank() const { return std::ssize(words) / (1 + operand_count); }
  std::int64_t extent(int axis) const { return words[axis * (1 + operand_count)]; }
  std::int64_t size() const;
  /// In elements.
  std::int64_t stride(int axis, int operand) const {
    return words[axis * (1 + operand_count) + 1 + operand];
  }

  std::int64_t operand_count;
  std::vector<std::int64_t> words;
};

}  // namespace anybf16::gpu
