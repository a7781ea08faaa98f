// Where an array function runs, and where its result goes.
#pragma once

#include <initializer_list>
#include <optional>

#include "anybf16/tensor.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::ops {

/// While it lives, work runs on the device that holds any of the operands.
class Placement {
 public:
  /// Null pointers, and pointers to no tensor, are skipped.
  Placement(std::initializer_list<const Tensor*> operands);

  /// `result` on that device, or in main memory if all the operands were.
  Tensor finish(Tensor&& result) const;

 private:
  std::optional<ContextScope> scope_;
  bool resident_ = false;
};

/// A row-major tensor for a result: a view of `memory` if that is given, is row-major and has
/// `dtype`, and else a new one.
Tensor allocate_in(const Tensor& memory, DType dtype, const Dims& shape);

/// Copies `result` to `out`, which may overlap it or be it, and returns `out`.
Tensor deliver(Tensor result, const Tensor& out);

/// Like `evaluate`, but into `out`: directly, if its overlap with the inputs allows.
Tensor evaluate_for(const Program& program, Inputs inputs, const Tensor& out);

}  // namespace anybf16::ops
