// MLPs, and mixtures of them.
#include <cmath>
#include <memory>
#include <vector>

#include "frontends/checkpoint/blocks.hpp"

namespace anybf16::checkpoint {
namespace {

ValueId gated(const Module& part, ValueId gate, ValueId up) {
  return part.product(part.activate(gate), up);
}

/// The same, of the halves of one projection.
ValueId gated_halves(const Module& part, ValueId both, std::int64_t size) {
  const Values halves = part.split(both, {size, size});
  return gated(part, halves[0], halves[1]);
}

ValueId mlp(const Module& part, ValueId x, std::int64_t size, const Names& names) {
  const Architecture& model = part.model();
  const auto widened = [&](std::string_view name, std::int64_t to) {
    return part[name].linear(x, model.width, to, model.mlp_bias);
  };
  ValueId inner = no_value;
  if (!names.joined_gate_and_up.empty()) {
    inner = gated_halves(part, widened(names.joined_gate_and_up, 2 * size), size);
  } else if (names.gate.empty()) {
    inner = part.activate(widened(names.up, size));
  } else {
    const ValueId gate = widened(names.gate, size);
    inner = gated(part, gate, widened(names.up, size));
  }
  return part[names.down].linear(inner, size, model.width, model.mlp_bias);
}

/// Checkpoints stack the weights of all experts, or keep them apart under one of two sets of names.
ValueId expert(const Module& all, std::int64_t index, ValueId x) {
  const std::int64_t width = all.model().width;
  const Experts& experts = all.model().experts;
  const Module own = all[index];
  if (own.has("w1.weight"))
    return mlp(own, x, experts.size, {.gate = "w1", .up = "w3", .down = "w2"});
  if (!all.has("gate_up_proj")) return mlp(own, x, experts.size, {});
  const ValueId both =
      own.multiply(x, all.item("gate_up_proj", {experts.count, 2 * experts.size, width}, index));
  return own.multiply(gated_halves(own, both, experts.size),
                      all.item("down_proj", {experts.count, width, experts.size}, index));
}

/// The weights of each token's experts, and their numbers. The scores are kept in f32, since a
/// rounding could send a token to another expert.
Values route(const Module& router, ValueId x) {
  const Experts& experts = router.model().experts;
  const ValueId scores =
      router.multiply(router.cast(x, DType::f32),
                      router.tensor("weight", {experts.count, router.model().width}), false);
  Values chosen =
      router.add(graph::ChooseExperts{experts.chosen},
                 {experts.renormalizes ? scores : router.add(graph::Softmax{-1}, {scores})},
                 {DType::f32, DType::i64});
  if (experts.renormalizes) chosen[0] = router.add(graph::Softmax{-1}, {chosen[0]});
  return chosen;
}

ValueId run_experts(const Module& all, ValueId x, const Values& routes) {
  std::vector<graph::Subgraph> subgraphs;
  for (std::int64_t i = 0; i < all.model().experts.count; ++i) {
    graph::Graph& own = *subgraphs.emplace_back(std::make_shared<graph::Graph>()).graph;
    const ValueId rows =
        graph::Builder(own, {}).add_input(DType::bf16, Dims{-1, all.model().width});
    own.outputs = {expert(all.within(own), i, rows)};
  }
  return all.builder(graph::Experts::kind)
      .add(graph::Experts{}, {x, routes[0], routes[1]}, {DType::bf16}, std::move(subgraphs))[0];
}

/// Gemma 4's experts, which have norms of their own and work beside an MLP.
ValueId add_experts_to(ValueId dense, const Module& layer, ValueId residual) {
  const Architecture& model = layer.model();
  const Module router = layer["router"];
  const ValueId input = router.rms_norm(router.cast(residual, DType::f32),
                                        router.parameter("scale", {model.width}), model.epsilon);
  Values routes = route(router["proj"], router.scaled(input, 1 / std::sqrt(model.width)));
  const ValueId scales =
      router.cast(router.parameter("per_expert_scale", {model.experts.count}), DType::f32);
  routes[0] = router.product(routes[0], router.add(graph::Gather{0}, {scales, routes[1]}));
  const ValueId sparse = run_experts(
      layer["experts"], layer["pre_feedforward_layernorm_2"].norm(residual, model.width), routes);
  const ValueId first = layer["post_feedforward_layernorm_1"].norm(dense, model.width);
  return layer.sum(first, layer["post_feedforward_layernorm_2"].norm(sparse, model.width));
}

}  // namespace

ValueId feed_forward(const Module& layer, std::size_t index, ValueId x, ValueId residual) {
  const Names& names = layer.model().names;
  const Layer& own = layer.model().layers[index];
  if (own.mlp_size == 0 && own.has_experts) {
    const Module part =
        layer[layer.has("block_sparse_moe.gate.weight") ? "block_sparse_moe" : names.mlp];
    return run_experts(part["experts"], x, route(part["gate"], x));
  }
  const ValueId dense = mlp(layer[names.mlp], x, own.mlp_size, names);
  return own.has_experts ? add_experts_to(dense, layer, residual) : dense;
}

}  // namespace anybf16::checkpoint
