#pragma once

#include <cstdint>
#include <span>

#include "anybf16/tensor.hpp"

namespace anybf16 {

/// The axes of several tensors that are walked in step, fastest first, with as many merged as their
/// strides allow. The shape is that of operand 0. The others broadcast to it, or have extra extent
/// where it has extent 1.
struct MergedAxes {
  static constexpr int max_operands = 17;
  using Operands = std::span<const Tensor* const>;

  enum class Order {
    row_major,
    memory,  ///< That of operand 0.
  };

  MergedAxes(Operands operands, Order order);

  int rank = 0;
  std::int64_t extents[max_rank];
  std::int64_t strides[max_rank][max_operands];  ///< In bytes.

 private:
  void add(Operands operands, int axis);
};

}  // namespace anybf16
