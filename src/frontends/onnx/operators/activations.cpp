// Activation functions, softmax among them.
#include "frontends/onnx/operators/activations.hpp"

#include <algorithm>
#include <cctype>
#include <cstdint>
#include <limits>
#include <random>

#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"

namespace anybf16::onnx_import {
namespace {

/// For a formula of several steps: it works in f32 or f64, where its attributes keep their
/// precision, and the result is rounded once.
template <class Formula>
void compound(Builder& n, const Formula& formula) {
  n.elementwise([&](Expr x) { return cast(formula(as_real(x)), x.dtype()); });
}

Expr clamp_to_unit(Expr x) { return minimum(maximum(x, 0.0), 1.0); }

constexpr double unbounded = std::numeric_limits<double>::infinity();

// clang-format off
constexpr Activation named_activations[] = {
    {"Affine", [](Expr x, double a, double b) { return x * a + b; }, 2, {1, 0}},
    {"Clip", [](Expr x, double a, double b) { return minimum(maximum(x, a), b); }, 2, {-unbounded, unbounded}},
    {"Elu", [](Expr x, double a, double) { return select(x < 0.0, expm1(x) * a, x); }, 1, {1}},
    {"HardSigmoid", [](Expr x, double a, double b) { return clamp_to_unit(x * a + b); }, 2, {0.2, 0.5}},
    {"LeakyRelu", [](Expr x, double a, double) { return select(x < 0.0, x * a, x); }, 1, {0.01}},
    {"Relu", [](Expr x, double, double) { return maximum(x, 0.0); }},
    {"ScaledTanh", [](Expr x, double a, double b) { return tanh(x * b) * a; }, 2, {1, 1}},
    {"Selu", [](Expr x, double a, double b) { return select(x > 0.0, x, expm1(x) * a) * b; }, 2, {1.67326319, 1.05070102}},
    {"Sigmoid", [](Expr x, double, double) { return sigmoid(x); }},
    {"Softplus", [](Expr x, double, double) { return softplus(x); }},
    {"Softsign", [](Expr x, double, double) { return x / (abs(x) + 1.0); }},
    {"Tanh", [](Expr x, double, double) { return tanh(x); }},
    {"ThresholdedRelu", [](Expr x, double a, double) { return select(x > a, x, x.constant(0)); }, 1, {1}},
};
// clang-format on

/// `second` is the attribute for its second parameter, if it has one.
void named(Builder& n, std::string_view name, const std::string& second = "beta") {
  Activation activation = activation_named(name);
  activation.parameters = {n.find<double>("alpha").value_or(0), n.find<double>(second).value_or(0)};
  compound(n, activation);
}

void celu(Builder& n) {
  const double alpha = n.real("alpha");
  compound(n, [&](Expr x) { return maximum(x, 0.0) + minimum(expm1(x / alpha) * alpha, 0.0); });
}

void thresholded_relu(Builder& n) {
  n.elementwise([&](Expr x) { return select(as_real(x) > n.real("alpha"), x, x.constant(0)); });
}

void shrink(Builder& n) {
  compound(n, [&](Expr x) {
    const Expr upper = select(x > n.real("lambd"), x - n.real("bias"), x.constant(0));
    return select(x < -n.real("lambd"), x + n.real("bias"), upper);
  });
}

void hard_swish(Builder& n) {
  compound(n, [](Expr x) { return x * clamp_to_unit((x + 3.0) / 6.0); });
}

void swish(Builder& n) {
  const double alpha = n.real("alpha");
  if (alpha == 1) return n.elementwise([](Expr x) { return silu(x); });
  compound(n, [&](Expr x) { return x * sigmoid(x * alpha); });
}

void gelu(Builder& n) {
  const Op op = n.choice("approximate", {"none", "tanh"}) == 0 ? Op::gelu : Op::gelu_tanh;
  n.elementwise([&](Expr x) { return apply(op, {x}); });
}

void prelu(Builder& n) {
  n.elementwise([](Expr x, Expr slope) { return select(x < 0.0, x * slope, x); });
}

/// Before opset 13, these operators take the axis and all later ones together.
bool flattens(const Builder& n) { return n.version() < 13; }

template <ops::SoftmaxForm form>
void softmax(Builder& n) {
  n.compute(graph::Softmax{n.integer("axis"), form, flattens(n)});
}

Tensor one_at_maximum(const Tensor& x, std::int64_t axis) {
  if (x.size() == 0) return x;
  const Tensor best = ops::arg_best(x, {axis}, true, true);
  return ops::scatter_elements(ops::full(x.shape(), 0, x.dtype()), best,
                               ops::full(best.shape(), 1, x.dtype()), axis);
}

void hardmax(Builder& n) {
  n.compute(same_shape([axis = n.integer("axis"), flat = flattens(n)](const Call& in) {
    if (!flat) return one_at_maximum(in[0], axis);
    return ops::reshape(one_at_maximum(ops::flatten(in[0], in[0].resolve(axis)), 1), in[0].shape());
  }));
}

/// Which elements training keeps. The numbers are NumPy's, as in ONNX's reference, and follow from
/// the seed alone, so that a model's result stays a function of its inputs.
Tensor dropout_mask(const Dims& shape, double ratio, std::uint32_t seed) {
  Tensor mask = Tensor::empty(DType::boolean, shape);
  std::mt19937 random(seed);
  std::generate_n(mask.data<bool>(), mask.size(), [&] {
    const std::uint64_t high = random() >> 5;
    return static_cast<double>(high << 26 | random() >> 6) * 0x1p-53 >= ratio;
  });
  return mask;
}

void dropout(Builder& n) {
  const DType mask_type = n.version() < 10 ? n.dtype() : DType::boolean;
  const auto seed = static_cast<std::uint32_t>(n.wide_integer("seed", 0));
  n.compute({n.dtype(), mask_type}, same_shape([=](const Call& in) {
              if (!in[2] || ops::to_double(in[2]) == 0) {
                in.set_output(1, ops::full(in[0].shape(), 1, mask_type));
                return in[0];
              }
              const double ratio = in[1] ? ops::to_double(in[1]) : 0.5;
              require(ratio >= 0 && ratio < 1, "ratio {} is not in [0, 1)", ratio);
              const Tensor mask = dropout_mask(in[0].shape(), ratio, seed);
              in.set_output(1, mask);
              const auto formula = [&](Expr x, Expr kept) {
                return select(kept, cast(widen(x) / (1 - ratio), x.dtype()), x.constant(0));
              };
              return ops::map(formula, in[0], mask);
            }));
}

}  // namespace

Activation activation_named(std::string_view name) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  const auto* found = std::ranges::find_if(named_activations, [&](const Activation& known) {
    return std::ranges::equal(known.name, name, {}, lower, lower);
  });
  require(found != std::end(named_activations), "activation {} is not supported", quote(name));
  return *found;
}

Operators activation_operators() {
  static constexpr Operator rows[] = {
      {"Celu", 12, celu},
      {"Dropout", 7, dropout},
      {"Elu", 6, [](Builder& n) { named(n, "Elu"); }},
      {"Gelu", 20, gelu},
      {"HardSigmoid", 6, [](Builder& n) { named(n, "HardSigmoid"); }},
      {"HardSwish", 14, hard_swish},
      {"Hardmax", 1, hardmax},
      {"LeakyRelu", 6, [](Builder& n) { named(n, "LeakyRelu"); }},
      {"LogSoftmax", 1, softmax<ops::SoftmaxForm::log>},
      {"Mish", 18, [](Builder& n) { compound(n, [](Expr x) { return x * tanh(softplus(x)); }); }},
      {"PRelu", 7, prelu},
      {"Relu", 6, [](Builder& n) { n.elementwise([](Expr x) { return maximum(x, 0.0); }); }},
      {"Selu", 6, [](Builder& n) { named(n, "Selu", "gamma"); }},
      {"Shrink", 9, shrink},
      {"Sigmoid", 6, [](Builder& n) { n.elementwise([](Expr x) { return sigmoid(x); }); }},
      {"Softmax", 1, softmax<ops::SoftmaxForm::plain>},
      {"Softplus", 1, [](Builder& n) { n.elementwise([](Expr x) { return softplus(x); }); }},
      {"Softsign", 1, [](Builder& n) { named(n, "Softsign"); }},
      {"Swish", 24, swish},
      {"ThresholdedRelu", 10, thresholded_relu},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
