#include "frontends/checkpoint/module.hpp"

#include <cmath>
#include <numbers>

#include "ops/elementwise.hpp"
#include "ops/host.hpp"

namespace anybf16::checkpoint {
namespace {

Expr activation_of(Expr x, Activation activation) {
  constexpr double cubic_coefficient = 0.044715;
  switch (activation) {
    case Activation::silu: return x * sigmoid(x);
    case Activation::gelu: return gelu(x);
    case Activation::gelu_tanh: return gelu_tanh(x);
    case Activation::spelled_gelu_tanh:
      return x * 0.5 *
             (tanh((x + pow(x, 3.0) * cubic_coefficient) * std::sqrt(2 / std::numbers::pi)) + 1.0);
    case Activation::relu: break;
  }
  return maximum(x, 0.0);
}

}  // namespace

ValueId Module::integers(const Dims& values) const { return constant(ops::from_ints(values)); }

ValueId Module::sum(ValueId a, ValueId b) const {
  return map([](Expr x, Expr y) { return x + y; }, a, b);
}

ValueId Module::product(ValueId a, ValueId b) const {
  return map([](Expr x, Expr y) { return x * y; }, a, b);
}

ValueId Module::scaled(ValueId x, double factor) const {
  if (factor == 1) return x;
  return map([&](Expr v) { return anybf16::cast(widen(v) * factor, v.dtype()); }, x);
}

ValueId Module::activate(ValueId x) const {
  return map([&](Expr v) { return activation_of(v, model_.activation); }, x);
}

Values Module::split(ValueId x, const Dims& lengths) const {
  return add(graph::Split{-1, lengths.size()}, {x, integers(lengths)},
             std::vector(lengths.size(), type_of(x)));
}

ValueId Module::multiply(ValueId x, const Tensor& matrix, bool may_quantize) const {
  return add(graph::Matmul{.least_bits = may_quantize ? 0 : 16},
             {x, constant(matrix.move_axis(0, 1))});
}

ValueId Module::linear(ValueId x, std::int64_t inputs, std::int64_t outputs, bool has_bias) const {
  const ValueId bias = has_bias ? parameter("bias", {outputs}) : no_value;
  if (!model_.weights_are_in_by_out) {
    const ValueId result = multiply(x, tensor("weight", {outputs, inputs}));
    return has_bias ? sum(result, bias) : result;
  }
  const ValueId rows =
      add(graph::Gemm{}, {reshape(x, {-1, inputs}), parameter("weight", {inputs, outputs}), bias});
  const ValueId leading = add(graph::ShapeOf{.end = -1}, {x}, {DType::i64})[0];
  return add(graph::Reshape{}, {rows, add(graph::Concat{0}, {leading, integers({outputs})})});
}

ValueId Module::rms_norm(ValueId x, ValueId scale, double epsilon) const {
  return add(graph::Norm{{.axis = -1, .epsilon = epsilon, .centre = false, .dtype = type_of(x)}},
             {x, scale});
}

ValueId Module::norm(ValueId x, std::int64_t size) const {
  const Tensor weight = tensor("weight", {size});
  const double epsilon = model_.epsilon;
  switch (model_.norm) {
    case NormForm::rms: return rms_norm(x, constant(weight), epsilon);
    case NormForm::rms_then_scale: return product(rms_norm(x, no_value, epsilon), constant(weight));
    case NormForm::rms_around_one:
      return rms_norm(x, constant(ops::map([](Expr w) { return widen(w) + 1.0; }, weight)),
                      epsilon);
    case NormForm::centred_with_bias: break;
  }
  return add(graph::Norm{{.axis = -1, .epsilon = epsilon, .centre = true, .dtype = type_of(x)}},
             {x, constant(weight), parameter("bias", {size})});
}

}  // namespace anybf16::checkpoint
