#include "ops/elementwise.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/devices.hpp"

namespace anybf16::ops {

Dims common_shape(Inputs inputs) {
  Dims shape = inputs[0]->shape();
  for (const Tensor* input : inputs.subspan(1)) {
    if (input->shape() != shape) shape = broadcast_shapes(shape, input->shape());
  }
  return shape;
}

Tensor evaluate(const Program& program, Inputs inputs) {
  const Dims shape = common_shape(inputs);
  const auto model =
      std::ranges::find(inputs, shape, [](const Tensor* x) -> const Dims& { return x->shape(); });
  Tensor out = allocate_for(inputs, program.dtype(), shape);
  if (model != inputs.end()) out = laid_out_like(**model, std::move(out));
  evaluate_into(program, inputs, out);
  return out;
}

void evaluate_into(const Program& program, Inputs inputs, const Tensor& out) {
  if (out.is_on_host() || backend_of(out).device().aspects.f64 || !program.computes_in_f64()) {
    return launch_into(out, primitive::Elementwise{program, inputs, out});
  }
  // A few operators, such as Range and Resize, take a step in f64 whatever the model's types.
  std::array<Tensor, Program::max_inputs> copies;
  std::array<const Tensor*, Program::max_inputs> on_host{};
  for (std::size_t i = 0; i < inputs.size(); ++i) on_host[i] = &(copies[i] = to_host(*inputs[i]));
  const Tensor result = Tensor::empty(out.dtype(), out.shape());
  evaluate_into(program, {on_host.data(), inputs.size()}, result);
  launch_into(out, primitive::Copy{result, out});
}

Tensor convert(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : map([&](Expr e) { return cast(e, dtype); }, x);
}

Tensor widen(const Tensor& x) { return convert(x, accumulator_type(x.dtype())); }

Tensor to_arithmetic(const Tensor& x) { return convert(x, arithmetic_type(x.dtype())); }

}  // namespace anybf16::ops
