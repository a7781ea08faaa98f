// The mixers that keep a state of fixed size.
#include <cmath>

#include "frontends/checkpoint/blocks.hpp"
#include "ops/host.hpp"

namespace anybf16::checkpoint {
namespace {

/// Convolves each channel of [batch, sequence, channels] with its own past.
ValueId causal_conv(const Module& part, std::size_t index, Step& step, ValueId x,
                    std::int64_t channels, bool then_silu) {
  const Architecture& model = part.model();
  const Dims state{channels, model.conv_size - 1};
  const Values results = part.add(
      graph::CausalConv{then_silu, step.add_recurrent_slot(DType::bf16, state)},
      {part.transpose(x, {0, 2, 1}), part.parameter("weight", {channels, 1, model.conv_size}),
       model.conv_bias ? part.parameter("bias", {channels}) : no_value,
       step.add_cache(index, "conv_state", DType::bf16, state)},
      {DType::bf16, DType::bf16});
  step.set_present({results[1]});
  return part.transpose(results[0], {0, 2, 1});
}

/// Scales each head of [batch, sequence, heads * size] to length 1.
ValueId unit_heads(const Module& part, ValueId x, std::int64_t heads, std::int64_t size) {
  constexpr double epsilon_of_sum = 1e-6;
  const ValueId scale = part.constant(ops::full({size}, 1 / std::sqrt(size), DType::f32));
  return part.reshape(
      part.rms_norm(part.reshape(x, {0, 0, heads, size}), scale, epsilon_of_sum / size),
      {0, 0, heads * size});
}

}  // namespace

ValueId gated_delta_net(const Module& layer, std::size_t index, Step& step, ValueId x) {
  const Module part = layer["linear_attn"];
  const std::int64_t width = part.model().width;
  const DeltaNet& net = part.model().delta_net;
  const std::int64_t heads = net.value_heads;
  const std::int64_t keys = net.key_heads * net.key_size;
  const std::int64_t values = heads * net.value_size;

  const ValueId projected = part["in_proj_qkv"].linear(x, width, 2 * keys + values);
  const ValueId gates = part["in_proj_z"].linear(x, width, values);
  const auto per_head = [&](std::string_view name) {
    return part[name].multiply(x, part[name].tensor("weight", {heads, width}), false);
  };
  const ValueId log_decay = part.map(
      [](Expr rate, Expr bias, Expr log_scale) {
        return negative(exp(widen(log_scale))) * softplus(widen(rate) + widen(bias));
      },
      per_head("in_proj_a"), part.parameter("dt_bias", {heads}), part.parameter("A_log", {heads}));
  const ValueId beta = part.map([](Expr b) { return sigmoid(widen(b)); }, per_head("in_proj_b"));

  const ValueId mixed =
      causal_conv(part["conv1d"], index, step, projected, 2 * keys + values, true);
  const Values parts = part.split(part.cast(mixed, DType::f32), {keys, keys, values});
  const Dims state{heads, net.key_size, net.value_size};
  const Values results =
      part.add(graph::LinearAttention{.query_heads = net.key_heads,
                                      .value_heads = heads,
                                      .slot = step.add_recurrent_slot(DType::f32, state)},
               {unit_heads(part, parts[0], net.key_heads, net.key_size),
                unit_heads(part, parts[1], net.key_heads, net.key_size), parts[2],
                step.add_cache(index, "recurrent_state", DType::f32, state), log_decay, beta},
               {DType::f32, DType::f32});
  step.set_present({results[1]});

  const ValueId normalized = part["norm"].rms_norm(
      part.reshape(results[0], {0, 0, heads, net.value_size}),
      part.cast(part["norm"].parameter("weight", {net.value_size}), DType::f32),
      part.model().epsilon);
  const ValueId gated = part.map(
      [](Expr y, Expr gate) { return cast(y * (widen(gate) * sigmoid(widen(gate))), DType::bf16); },
      part.reshape(normalized, {0, 0, values}), gates);
  return part["out_proj"].linear(gated, values, width);
}

ValueId short_conv(const Module& layer, std::size_t index, Step& step, ValueId x) {
  const Module part = layer["conv"];
  const std::int64_t width = part.model().width;
  const bool has_bias = part.model().conv_bias;
  // The gate of the input, that of the output, and the input.
  const Values parts =
      part.split(part["in_proj"].linear(x, width, 3 * width, has_bias), {width, width, width});
  const ValueId mixed =
      causal_conv(part["conv"], index, step, part.product(parts[0], parts[2]), width, false);
  return part["out_proj"].linear(part.product(parts[1], mixed), width, width, has_bias);
}

}  // namespace anybf16::checkpoint
