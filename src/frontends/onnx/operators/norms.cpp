// Normalisation. Each works in f32 or f64, whatever its `stash_type`, and rounds once.
#include <algorithm>
#include <cstdint>
#include <utility>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace anybf16::onnx_import {
namespace {

/// The values, and with statistics the mean and the inverse deviation.
Values add_norm(Builder& n, Values inputs, const ops::NormOptions& options) {
  std::vector types{options.dtype};
  if (options.statistics) types.resize(3, accumulator_type(n.type_of(inputs[0])));
  return n.call(std::move(inputs), types, graph::Norm{options});
}

void layer_norm(Builder& n) {
  Values outputs = add_norm(n, n.inputs(),
                            {.axis = n.integer("axis"),
                             .epsilon = n.real("epsilon"),
                             .centre = true,
                             .dtype = n.dtype(),
                             .statistics = n.wants_output(1) || n.wants_output(2)});
  for (ValueId& statistic : std::span(outputs).subspan(1))
    statistic = n.cast(statistic, n.element_type("stash_type").value_or(DType::f32));
  n.set_outputs(outputs);
}

/// Of `x`, by the scale in input `scale`. The second output is the inverse of the root.
Values rms_norm_of(Builder& n, ValueId x, std::size_t scale, DType dtype, bool statistics) {
  const Values outputs = add_norm(n, {x, n.input(scale)},
                                  {.axis = n.find<std::int64_t>("axis").value_or(-1),
                                   .epsilon = n.real("epsilon"),
                                   .centre = false,
                                   .dtype = dtype,
                                   .statistics = statistics});
  return statistics ? Values{outputs[0], n.cast(outputs[2], accumulator_type(dtype))} : outputs;
}

void rms_norm(Builder& n) {
  // The standard gives the result the type of the scale, but exporters mix the types freely.
  n.set_outputs(
      rms_norm_of(n, n.input(0), 1, n.declared_type(0).value_or(n.dtype(1)), n.wants_output(1)));
}

/// Of those terms that are given, in the accumulator type.
ValueId wide_sum(Builder& n, ValueId first, ValueId second, ValueId third) {
  const auto add = [](Expr a, Expr b) { return widen(a) + widen(b); };
  const ValueId sum = n.map(add, first, second);
  return third != no_value ? n.map(add, sum, third) : sum;
}

void skip_rms_norm(Builder& n) {
  const ValueId sum = wide_sum(n, n.input(0), n.input(1), n.input(3));
  const Values normalized = rms_norm_of(n, sum, 2, n.dtype(), n.wants_output(2));
  n.set_outputs({normalized[0], no_value, normalized.back(), n.cast(sum, n.dtype())});
}

/// Along the last axis, by the scale in input `scale` and the bias after it.
Values last_axis_norm(Builder& n, ValueId x, std::size_t scale, bool statistics) {
  return add_norm(n, {x, n.input(scale), n.input(scale + 1)},
                  {.axis = -1,
                   .epsilon = n.real("epsilon"),
                   .centre = true,
                   .dtype = n.dtype(scale),
                   .statistics = statistics});
}

void skip_layer_norm(Builder& n) {
  const ValueId sum = wide_sum(n, n.input(0), n.input(1), n.input(4));
  Values outputs = last_axis_norm(n, sum, 2, n.wants_output(1) || n.wants_output(2));
  outputs.resize(3, no_value);
  outputs.push_back(n.cast(sum, n.dtype()));
  n.set_outputs(outputs);
}

/// The second output is each text's number of tokens, which com.microsoft.Attention takes for a
/// mask.
void embed_layer_norm(Builder& n) {
  enum {
    tokens,
    segments,
    word_table,
    position_table,
    segment_table,
    scale,
    bias,
    mask,
    positions
  };
  const auto rows = [&](int table, ValueId indices) {
    return n.call({n.input(table), indices}, n.dtype(table), graph::Gather{0});
  };
  const ValueId places = n.has_input(positions)
                             ? n.input(positions)
                             : n.call({n.input(tokens)}, DType::i64,
                                      [](const Call& in) { return ops::arange(in[0].shape(1)); });
  const ValueId sum =
      wide_sum(n, rows(word_table, n.input(tokens)), rows(position_table, places),
               n.has_input(segments) ? rows(segment_table, n.input(segments)) : no_value);
  const ValueId lengths = n.call({n.input(tokens), n.input(mask)}, DType::i32, [](const Call& in) {
    if (!in[1]) return ops::full({in[0].shape(0)}, 0, DType::i32);
    return ops::convert(ops::reduce(Op::add, ops::convert(in[1], DType::boolean), {1}, false),
                        DType::i32);
  });
  n.set_outputs(
      {last_axis_norm(n, sum, scale, false)[0], lengths, n.cast(sum, n.dtype(word_table))});
}

/// x * scale + bias along the channels, as a node that can fuse with the activation after it.
ValueId affine(Builder& n, ValueId x, ValueId scale, ValueId bias) {
  const auto aligned = [&](ValueId values) {
    return n.call({x, values}, n.type_of(values), graph::PerChannel{});
  };
  const auto formula = [&](Expr v, Expr s, Expr b) {
    const DType wide = accumulator_type(v.dtype());
    return cast(fma(widen(v), cast(s, wide), cast(b, wide)), n.dtype());
  };
  const ValueId aligned_scale = aligned(scale);
  return n.map(formula, x, aligned_scale, aligned(bias));
}

/// The mean and the variance over `axes`, which are kept.
std::pair<Tensor, Tensor> moments(const Tensor& x, const Dims& axes) {
  const Tensor mean = ops::mean(x, axes, true);
  const auto square = [](Expr v, Expr m) { return (widen(v) - m) * (widen(v) - m); };
  return {mean, ops::mean(ops::map(square, x, mean), axes, true)};
}

/// The mean and the variance of each channel.
Values batch_statistics(Builder& n) {
  const DType wide = accumulator_type(n.dtype());
  return n.call({n.input(0)}, {wide, wide}, [](const Call& in) {
    const auto [mean, variance] = moments(in[0], Dims{0} + Dims::range(2, in[0].rank()));
    in.set_output(1, ops::reshape(variance, {variance.size()}));
    return ops::reshape(mean, {mean.size()});
  });
}

void batch_norm(Builder& n) {
  require(n.find<std::int64_t>("spatial").value_or(1) == 1, "only spatial=1 is supported");
  const DType wide = accumulator_type(n.dtype());
  const bool training = n.flag("training_mode");
  const Values statistics = training ? batch_statistics(n) : Values{n.input(3), n.input(4)};
  const ValueId factor = n.map(
      [&](Expr scale, Expr variance) {
        return cast(scale, wide) / sqrt(cast(variance, wide) + n.real("epsilon"));
      },
      n.input(1), statistics[1]);
  const ValueId shift =
      n.map([&](Expr bias, Expr mean,
                Expr f) { return fma(negative(cast(mean, wide)), f, cast(bias, wide)); },
            n.input(2), statistics[0], factor);
  Values outputs{affine(n, n.input(0), factor, shift)};
  for (int i = 0; i < 2 && training; ++i) {
    const auto running = [&, momentum = n.real("momentum")](Expr old, Expr current) {
      return cast(cast(old, wide) * momentum + current * (1 - momentum), old.dtype());
    };
    outputs.push_back(n.map(running, n.input(3 + i), statistics[i]));
  }
  n.set_outputs(outputs);
}

/// Normalises each group of channels of each image. Zero groups stand for one for each channel.
void norm_by_groups(Builder& n, std::int64_t given_groups, bool affine_by_group) {
  const ops::NormOptions options{1, n.real("epsilon"), true, accumulator_type(n.dtype())};
  const ValueId normalized =
      n.call({n.input(0)}, options.dtype, same_shape([=](const Call& in) {
               const std::int64_t groups = given_groups > 0 ? given_groups : in[0].shape(1);
               if (in[0].size() == 0) return ops::widen(in[0]);
               require(in[0].shape(1) % groups == 0, "the channels of {} do not form {} groups",
                       in[0], groups);
               const std::int64_t rows = in[0].shape(0) * groups;
               const Tensor grouped = ops::reshape(in[0], {rows, in[0].size() / rows});
               return ops::reshape(ops::normalize(grouped, {}, {}, options).values, in[0].shape());
             }));
  const auto parameter = [&](std::size_t i) {
    if (!affine_by_group) return n.input(i);
    return n.call({n.input(0), n.input(i)}, n.dtype(i), [](const Call& in) {
      const std::int64_t repeats = in[0].shape(1) / std::max<std::int64_t>(in[1].size(), 1);
      const Tensor repeated = in[1].unsqueeze(-1).broadcast_to({in[1].size(), repeats});
      return ops::reshape(repeated, {repeated.size()});
    });
  };
  const ValueId scale = parameter(1);
  n.set_output(affine(n, normalized, scale, parameter(2)));
}

void group_norm(Builder& n) {
  require(n.integer("num_groups") > 0, "num_groups must be positive");
  norm_by_groups(n, n.integer("num_groups"), n.version() < 21);
}

void mean_variance_norm(Builder& n) {
  n.compute(same_shape([axes = n.get<Dims>("axes")](const Call& in) {
    const auto [mean, variance] = moments(in[0], axes);
    const auto formula = [](Expr x, Expr m, Expr v) {
      return cast((widen(x) - m) / (sqrt(v) + 1e-9), x.dtype());
    };
    return ops::map(formula, in[0], mean, variance);
  }));
}

void lp_norm(Builder& n) {
  const std::int64_t p = n.integer("p");
  require(p == 1 || p == 2, "p must be 1 or 2, not {}", p);
  n.compute(same_shape([p, axis = n.integer("axis")](const Call& in) {
    const auto term = [&](Expr x) { return p == 1 ? abs(widen(x)) : widen(x) * widen(x); };
    const auto divided = [&](Expr x, Expr sum) {
      return cast(select(sum == 0.0, sum, widen(x) / (p == 1 ? sum : sqrt(sum))), x.dtype());
    };
    return ops::map(divided, in[0], ops::reduce(Op::add, ops::map(term, in[0]), {axis}, true));
  }));
}

void local_response_norm(Builder& n) {
  n.compute(same_shape([size = n.integer("size"), alpha = n.real("alpha"), beta = n.real("beta"),
                        bias = n.real("bias")](const Call& in) {
    const Tensor squares = ops::map([](Expr x) { return widen(x) * widen(x); }, in[0]);
    const Dims rows{in[0].shape(0), in[0].shape(1), element_count(in[0].shape().from(2))};
    // A window that slides along the channels, with the pixels in the place of the channels.
    const Tensor sums = ops::pool(Op::add, ops::reshape(squares, rows).move_axis(1, 2),
                                  {{size}, {1}, {1}, {(size - 1) / 2}, {size / 2}});
    const auto formula = [&](Expr x, Expr sum) {
      return cast(widen(x) / pow(sum * (alpha / static_cast<double>(size)) + bias, beta),
                  x.dtype());
    };
    return ops::map(formula, in[0], ops::reshape(sums.move_axis(2, 1), in[0].shape()));
  }));
}

}  // namespace

Operators norm_operators() {
  static constexpr Operator rows[] = {
      {"BatchNormalization", 7, batch_norm},
      {"GroupNormalization", 18, group_norm},
      {"InstanceNormalization", 6, [](Builder& n) { norm_by_groups(n, 0, false); }},
      {"LRN", 1, local_response_norm},
      {"LayerNormalization", 1, layer_norm},
      {"LpNormalization", 1, lp_norm},
      {"MeanVarianceNormalization", 9, mean_variance_norm},
      {"RMSNormalization", 23, rms_norm},
      {"SimplifiedLayerNormalization", 1, rms_norm},
      {"com.microsoft.EmbedLayerNormalization", 1, embed_layer_norm},
      {"com.microsoft.SkipLayerNormalization", 1, skip_layer_norm},
      {"com.microsoft.SkipSimplifiedLayerNormalization", 1, skip_rms_norm},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
