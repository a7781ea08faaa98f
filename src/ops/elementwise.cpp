#include "ops/elementwise.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/devices.hpp"

namespace anybf16::ops {

Dims common_shape(Inputs inputs) {
  Dims shape = inputs[0]->shape();
  for (const Tensor* input : inputs.subspan(1)) shape = broadcast_shapes(shape, input->shape());
  return shape;
}

Tensor evaluate(const Program& program, Inputs inputs) {
  const Dims shape = common_shape(inputs);
  const auto model =
      std::ranges::find(inputs, shape, [](const Tensor* x) -> const Dims& { return x->shape(); });
  Tensor out = model != inputs.end() ? empty_like(**model, program.dtype())
                                     : Tensor::empty(program.dtype(), shape);
  evaluate_into(program, inputs, out);
  return out;
}

void evaluate_into(const Program& program, Inputs inputs, const Tensor& out) {
  if (out.size() > 0) launch(primitive::Elementwise{program, inputs, out});
}

Tensor convert(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : map([&](Expr e) { return cast(e, dtype); }, x);
}

Tensor widen(const Tensor& x) { return convert(x, accumulator_type(x.dtype())); }

Tensor to_arithmetic(const Tensor& x) { return convert(x, arithmetic_type(x.dtype())); }

}  // namespace anybf16::ops
