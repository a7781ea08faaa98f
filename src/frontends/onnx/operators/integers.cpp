// Operators on activations of 8 bits. Their products are exact. ONNX Runtime's others dequantise,
// do what the standard operator does, and quantise again.

#include "frontends/onnx/operators.hpp"
#include "frontends/onnx/operators/contributed_attention.hpp"
#include "frontends/onnx/operators/levels.hpp"
#include "frontends/onnx/operators/window.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/integer_products.hpp"
#include "ops/movement.hpp"
#include "ops/reduce.hpp"

namespace anybf16::onnx_import {
namespace {

using Folds = graph::Opaque::Folds;

/// An operand's three inputs. The last two may be `no_value`.
struct Levels {
  ValueId values;
  ValueId scale;
  ValueId zero;
};

/// From input `first` and the two after it.
Levels levels_at(const Builder& n, std::size_t first) {
  return {n.input(first), n.input(first + 1), n.input(first + 2)};
}

ValueId or_zero(Builder& n, ValueId x) {
  return x != no_value ? x : n.constant(ops::scalar(0, DType::u8));
}

/// Shapes a list that has a value for each element along `axis` of `like`, so that it broadcasts to
/// that. A single value loses its axes.
ValueId along(Builder& n, ValueId values, ValueId like, std::int64_t axis) {
  return n.call({or_zero(n, values), like}, n.type_of(or_zero(n, values)), [axis](const Call& in) {
    if (in[0].size() == 1) return ops::reshape(in[0], {});
    if (in[0].rank() != 1) return in[0];
    return ops::reshape(in[0],
                        in[0].shape() + Dims::filled(in[1].rank() - 1 - in[1].resolve(axis), 1));
  });
}

Expr centred(Expr level, Expr zero) {
  require(size_of(level.dtype()) == 1 && is_integer(level.dtype()) && size_of(zero.dtype()) == 1,
          "expected 8-bit integers, got {} with zero points of {}", level.dtype(), zero.dtype());
  return cast(cast(level, DType::i32) - cast(zero, DType::i32), DType::i16);
}

/// The weights less their zero points, which lie along `axis`, as `arrange` lays them out.
template <class Arrange>
ValueId arranged(Builder& n, const Levels& weights, std::int64_t axis, Arrange arrange) {
  return n.call({weights.values, along(n, weights.zero, weights.values, axis)}, DType::i16,
                folding(Folds::always, [arrange](const Call& in) {
                  return arrange(ops::map(centred, in[0], in[1].broadcast_to(in[0].shape())));
                }));
}

ValueId shape_of(Builder& n, ValueId x) { return n.call({x}, DType::i64, graph::ShapeOf{}); }

ValueId integer_product(Builder& n, const Levels& a, const Levels& b) {
  const auto arrange = [](const Tensor& x) {
    return ops::arrange_integer_matrix(x.rank() == 1 ? x.unsqueeze(1) : x);
  };
  const Values inputs{n.map(centred, a.values, along(n, a.zero, a.values, -2)),
                      arranged(n, b, -1, arrange), shape_of(n, b.values)};
  return n.call(inputs, DType::i32, [](const Call& in) {
    const Dims shape = ops::to_dims(in[2]);
    return shape.size() == 1 ? ops::integer_matmul(in[0], in[1], shape + Dims{1}).at(-1, 0)
                             : ops::integer_matmul(in[0], in[1], shape);
  });
}

ValueId integer_convolution(Builder& n, const Levels& x, const Levels& filter) {
  const std::int64_t groups = n.integer("group");
  const auto arrange = [groups](const Tensor& weights) {
    return ops::arrange_integer_filter(weights, groups);
  };
  const Values inputs{n.map(centred, x.values, along(n, x.zero, x.values, 1)),
                      arranged(n, filter, 0, arrange), shape_of(n, filter.values)};
  return n.call(inputs, DType::i32, same_rank([groups, attributes = window_of(n)](const Call& in) {
                  const Tensor like_filter = ops::full(ops::to_dims(in[2]), 0, DType::i16);
                  const ops::Filter weights(like_filter);
                  return ops::integer_conv(in[0], in[1], weights.shape(),
                                           attributes->padded(in[0], &weights), groups);
                }));
}

ValueId plus_bias(Builder& n, ValueId x, ValueId bias) {
  return bias == no_value ? x
                          : n.map([](Expr a, Expr b) { return a + cast(b, a.dtype()); }, x, bias);
}

/// The f32 that one step of the `sums` of a product stands for.
ValueId step_of(Builder& n, ValueId sums, const Levels& a, const Levels& b,
                std::int64_t columns = -1) {
  return n.map([](Expr x, Expr y) { return cast(x, DType::f32) * cast(y, DType::f32); },
               along(n, a.scale, sums, -2), along(n, b.scale, sums, columns));
}

ValueId scaled(Builder& n, ValueId sums, ValueId step) {
  return n.map([](Expr sum, Expr size) { return cast(sum, DType::f32) * size; }, sums, step);
}

ValueId real_product(Builder& n, const Levels& a, const Levels& b, ValueId bias) {
  const ValueId sums = integer_product(n, a, b);
  return plus_bias(n, scaled(n, sums, step_of(n, sums, a, b)), bias);
}

ValueId divided_by(Builder& n, ValueId x, ValueId scale) {
  return n.map([](Expr v, Expr size) { return v / cast(size, DType::f32); }, x,
               along(n, scale, x, -2));
}

/// Without a zero point, the levels have the type `otherwise`.
ValueId to_levels(Builder& n, ValueId steps, ValueId zero, DType otherwise) {
  const DType dtype = zero != no_value ? n.type_of(zero) : otherwise;
  return n.map([&](Expr x, Expr z) { return quantized(x, z, dtype); }, steps,
               along(n, zero, steps, -2));
}

/// By the scale in input `scale`, and the zero point after it.
ValueId requantized(Builder& n, ValueId sums, ValueId step, std::size_t scale) {
  return to_levels(n, scaled(n, sums, divided_by(n, step, n.input(scale))), n.input(scale + 1),
                   n.dtype());
}

/// Levels of u8 that span the input and zero.
Levels quantized_dynamically(Builder& n, ValueId x) {
  constexpr double steps = 255;
  const auto end = [&](graph::Reduce::By by) {
    return n.call({n.cast(x, DType::f32)}, DType::f32, graph::Reduce{by, false});
  };
  const ValueId least =
      n.map([](Expr v) { return minimum(v, 0.0); }, end(graph::Reduce::By::minimum));
  const auto step = [&](Expr low, Expr high) {
    const Expr span = maximum(high, 0.0) - low;
    return select(span == 0.0, span.constant(1), span / steps);
  };
  const ValueId scale = n.map(step, least, end(graph::Reduce::By::maximum));
  const ValueId zero =
      n.map([](Expr low,
               Expr size) { return quantized(negative(low) / size, low.constant(0), DType::u8); },
            least, scale);
  const auto level = [](Expr v, Expr size, Expr z) {
    return quantized(cast(v, DType::f32) / size, z, DType::u8);
  };
  return {n.map(level, x, scale, zero), scale, zero};
}

void dynamic_quantize_linear(Builder& n) {
  const auto [values, scale, zero] = quantized_dynamically(n, n.input(0));
  n.set_outputs({values, scale, zero});
}

void matmul_integer(Builder& n) {
  n.set_output(
      integer_product(n, {n.input(0), no_value, n.input(2)}, {n.input(1), no_value, n.input(3)}));
}

void conv_integer(Builder& n) {
  n.set_output(integer_convolution(n, {n.input(0), no_value, n.input(2)},
                                   {n.input(1), no_value, n.input(3)}));
}

void qlinear_matmul(Builder& n) {
  const ValueId sums = integer_product(n, levels_at(n, 0), levels_at(n, 3));
  n.set_output(requantized(n, sums, step_of(n, sums, levels_at(n, 0), levels_at(n, 3)), 6));
}

void qlinear_conv(Builder& n) {
  ValueId sums = integer_convolution(n, levels_at(n, 0), levels_at(n, 3));
  const ValueId step = step_of(n, sums, levels_at(n, 0), levels_at(n, 3), 1);
  if (n.has_input(8)) sums = plus_bias(n, sums, along(n, n.input(8), sums, 1));
  n.set_output(requantized(n, sums, step, 6));
}

void qgemm(Builder& n) {
  const auto operand = [&](std::size_t first, const std::string& flag) {
    Levels x = levels_at(n, first);
    if (n.flag(flag)) x.values = n.call({x.values}, n.dtype(first), graph::Transpose{Dims{1, 0}});
    return x;
  };
  const Levels a = operand(0, "transA");
  const Levels b = operand(3, "transB");
  const ValueId sums = plus_bias(n, integer_product(n, a, b), n.input(6));
  const ValueId step = n.map([&](Expr x) { return x * n.real("alpha"); }, step_of(n, sums, a, b));
  n.set_output(n.has_input(7) ? requantized(n, sums, step, 7) : scaled(n, sums, step));
}

void dynamic_quantize_matmul(Builder& n) {
  n.set_output(
      n.cast(real_product(n, quantized_dynamically(n, n.input(0)), levels_at(n, 1), n.input(4)),
             n.dtype()));
}

void matmul_integer_to_float(Builder& n) {
  n.set_output(n.cast(real_product(n, {n.input(0), n.input(2), n.input(4)},
                                   {n.input(1), n.input(3), n.input(5)}, n.input(6)),
                      n.dtype(2)));
}

void qattention(Builder& n) {
  const ValueId projected = real_product(n, {n.input(0), n.input(3), n.input(6)},
                                         {n.input(1), n.input(4), n.input(7)}, n.input(2));
  attend_to_projections(n, {n.cast(projected, n.dtype(2)), n.input(5), n.input(8)});
}

/// Its activations stay floats, which is nearer the original network than ONNX Runtime's way.
void dynamic_quantize_lstm(Builder& n) {
  constexpr std::size_t own_inputs = 8;
  Values inputs(n.inputs().begin(), n.inputs().begin() + own_inputs);
  for (const std::size_t i : {1, 2}) {
    const std::size_t scale = own_inputs + 2 * (i - 1);
    inputs[i] = n.call(
        {n.input(i), n.input(scale), n.input(scale + 1)}, DType::f32,
        folding(Folds::always, [](const Call& in) {
          const auto by_column = [](const Tensor& x) {
            return x.rank() == 1 ? x.unsqueeze(1).unsqueeze(1) : x.unsqueeze(1);
          };
          return ops::map(dequantized, in[0], by_column(in[1]), by_column(in[2])).move_axis(1, 2);
        }));
  }
  n.as_standard("LSTM", inputs);
}

ValueId real_input(Builder& n, std::size_t first) {
  const Levels x = levels_at(n, first);
  return n.map(dequantized, x.values, along(n, x.scale, x.values, 1),
               along(n, x.zero, x.values, 1));
}

/// By the scale in input `scale`, and the zero point after it.
void set_quantized_output(Builder& n, ValueId x, std::size_t scale, DType dtype) {
  n.set_output(to_levels(n, divided_by(n, x, n.input(scale)), n.input(scale + 1), dtype));
}

void qlinear(Builder& n, std::string_view standard, std::size_t operands) {
  Values inputs;
  for (std::size_t i = 0; i < operands; ++i) inputs.push_back(real_input(n, 3 * i));
  set_quantized_output(n, n.as_standard(standard, inputs), 3 * operands, n.dtype());
}

void qlinear_softmax(Builder& n) {
  const graph::Softmax node{.axis = n.integer("axis"), .flattens = n.integer("opset") < 13};
  set_quantized_output(n, n.call({real_input(n, 0)}, DType::f32, node), 3, n.dtype());
}

void qlinear_concat(Builder& n) {
  require(n.inputs().size() % 3 == 2, "each tensor needs a scale and a zero point");
  Values parts;
  for (std::size_t first = 2; first < n.inputs().size(); first += 3)
    parts.push_back(real_input(n, first));
  set_quantized_output(n, n.as_standard("Concat", parts), 0, n.dtype(2));
}

}  // namespace

Operators integer_operators() {
  static constexpr Operator rows[] = {
      {"ConvInteger", 10, conv_integer},
      {"DynamicQuantizeLinear", 11, dynamic_quantize_linear},
      {"MatMulInteger", 10, matmul_integer},
      {"QLinearConv", 10, qlinear_conv},
      {"QLinearMatMul", 10, qlinear_matmul},
      {"com.microsoft.DynamicQuantizeLSTM", 1, dynamic_quantize_lstm},
      {"com.microsoft.DynamicQuantizeMatMul", 1, dynamic_quantize_matmul},
      {"com.microsoft.MatMulIntegerToFloat", 1, matmul_integer_to_float},
      {"com.microsoft.QAttention", 1, qattention},
      {"com.microsoft.QGemm", 1, qgemm},
      {"com.microsoft.QLinearAdd", 1, [](Builder& n) { qlinear(n, "Add", 2); }},
      {"com.microsoft.QLinearAveragePool", 1, [](Builder& n) { qlinear(n, "AveragePool", 1); }},
      {"com.microsoft.QLinearConcat", 1, qlinear_concat},
      {"com.microsoft.QLinearGlobalAveragePool", 1,
       [](Builder& n) { qlinear(n, "GlobalAveragePool", 1); }},
      {"com.microsoft.QLinearLeakyRelu", 1, [](Builder& n) { qlinear(n, "LeakyRelu", 1); }},
      {"com.microsoft.QLinearMul", 1, [](Builder& n) { qlinear(n, "Mul", 2); }},
      {"com.microsoft.QLinearSigmoid", 1, [](Builder& n) { qlinear(n, "Sigmoid", 1); }},
      {"com.microsoft.QLinearSoftmax", 1, qlinear_softmax},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
