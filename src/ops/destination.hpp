// Writing to a tensor that the caller of an array function gave.
#pragma once

#include "anybf16/tensor.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::ops {

/// `result`, copied to `out` if that is given. It never shares memory with an operand or repeats
/// an element, as views and broadcasts do.
Tensor deliver(Tensor result, const Tensor& out);

/// Like `evaluate`, but straight into `out` if that is given and its overlap with the inputs
/// allows.
Tensor evaluate_for(const Program& program, Inputs inputs, const Tensor& out);

}  // namespace anybf16::ops
