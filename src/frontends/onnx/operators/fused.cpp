// What ONNX Runtime's optimiser makes of several standard operators, taken apart again. Our own
// passes then fuse the parts.

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "frontends/onnx/operators/activations.hpp"
#include "ops/host.hpp"

namespace anybf16::onnx_import {
namespace {

/// Of input 0 and the bias in input 1, if there is one.
template <Op op>
void biased_gelu(Builder& n) {
  if (!n.has_input(1)) return n.elementwise([](Expr x) { return apply(op, {x}); });
  n.elementwise(
      [](Expr x, Expr bias) { return cast(apply(op, {widen(x) + widen(bias)}), x.dtype()); });
}

void quick_gelu(Builder& n) { n.as_standard("Swish", n.inputs()); }

/// The second half of the last axis gates the first.
void bias_split_gelu(Builder& n) {
  const ValueId sum =
      n.map([](Expr x, Expr bias) { return widen(x) + widen(bias); }, n.input(0), n.input(1));
  const Values halves = n.call({sum}, std::vector(2, n.type_of(sum)), graph::Split{-1, 2});
  n.set_output(n.map([&](Expr x, Expr gate) { return cast(x * gelu(gate), n.dtype()); }, halves[0],
                     halves[1]));
}

void bias_add(Builder& n) {
  n.elementwise([](Expr x, Expr bias, Expr skip) {
    return cast(widen(x) + widen(bias) + widen(skip), x.dtype());
  });
}

/// `given` are the activation's parameters. The node's attribute names it.
void set_activated_output(Builder& n, ValueId x, const std::vector<std::optional<double>>& given) {
  const std::string name = n.find<std::string>("activation").value_or("");
  if (name.empty()) return n.set_output(x);
  Activation activation = activation_named(name);
  for (std::size_t i = 0; i < std::min(given.size(), activation.parameters.size()); ++i)
    activation.parameters[i] = given[i].value_or(activation.parameters[i]);
  n.set_output(n.map([&](Expr v) { return cast(activation(as_real(v)), v.dtype()); }, x));
}

void fused_conv(Builder& n) {
  ValueId x = n.as_standard("Conv", {n.input(0), n.input(1), n.input(2)});
  if (n.has_input(3)) x = n.map([](Expr a, Expr b) { return a + b; }, x, n.input(3));
  const auto listed = n.find<Tensor>("activation_params");
  set_activated_output(
      n, x, {std::from_range, listed ? ops::to_doubles(*listed) : std::vector<double>()});
}

void fused_gemm(Builder& n) {
  const auto beta = n.find<double>("activation_beta");
  set_activated_output(
      n, n.as_standard("Gemm", n.inputs()),
      {n.find<double>("activation_alpha"), beta ? beta : n.find<double>("activation_gamma")});
}

void fused_matmul(Builder& n) {
  const auto operand = [&](std::size_t i, const std::string& side) {
    const bool moves_batch = n.flag("transBatch" + side);
    const bool swaps = n.flag("trans" + side);
    if (!moves_batch && !swaps) return n.input(i);
    return n.call({n.input(i)}, n.dtype(i), same_rank([=](const Call& in) {
                    const Tensor x = moves_batch ? in[0].move_axis(0, -2) : in[0];
                    return swaps && x.rank() > 1 ? x.move_axis(-1, -2) : x;
                  }));
  };
  const ValueId product = n.call({operand(0, "A"), operand(1, "B")}, n.dtype(), graph::Matmul{});
  const double alpha = n.real("alpha");
  n.set_output(alpha == 1
                   ? product
                   : n.map([&](Expr x) { return cast(as_real(x) * alpha, x.dtype()); }, product));
}

}  // namespace

Operators fused_operators() {
  static constexpr Operator rows[] = {
      {"com.microsoft.BiasAdd", 1, bias_add},
      {"com.microsoft.BiasGelu", 1, biased_gelu<Op::gelu>},
      {"com.microsoft.BiasSplitGelu", 1, bias_split_gelu},
      {"com.microsoft.FastGelu", 1, biased_gelu<Op::gelu_tanh>},
      {"com.microsoft.FusedConv", 1, fused_conv},
      {"com.microsoft.FusedGemm", 1, fused_gemm},
      {"com.microsoft.FusedMatMul", 1, fused_matmul},
      {"com.microsoft.Gelu", 1, biased_gelu<Op::gelu>},
      {"com.microsoft.QuickGelu", 1, quick_gelu},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
