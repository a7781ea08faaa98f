#pragma once

#include <array>

#include "anybf16/tensor.hpp"
#include "core/program.hpp"
#include "ops/devices.hpp"

namespace anybf16::ops {

/// The shape that `inputs` broadcast to.
Dims common_shape(Inputs inputs);

/// Runs `program` on broadcast inputs. The result's axes lie in memory like those of the first
/// input that has its shape, so that a channels-last network stays so.
Tensor evaluate(const Program& program, Inputs inputs);

/// `out` has the common shape, and is apart from each input or the same view as it.
void evaluate_into(const Program& program, Inputs inputs, const Tensor& out);

/// `formula`, a function of one Expr for each tensor, at every element.
template <class Formula, class... Tensors>
Tensor map(const Formula& formula, const Tensors&... tensors) {
  return evaluate(make_program(formula, tensors.dtype()...), std::array{&tensors...});
}

/// `x` itself if it has that type already.
Tensor convert(const Tensor& x, DType dtype);

/// `x` in its accumulator type.
Tensor widen(const Tensor& x);

/// `x` in its arithmetic type.
Tensor to_arithmetic(const Tensor& x);

}  // namespace anybf16::ops
