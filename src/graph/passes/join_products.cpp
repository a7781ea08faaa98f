#include <algorithm>
#include <map>
#include <utility>

#include "base/check.hpp"
#include "core/context.hpp"
#include "graph/passes/passes.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

/// Starting a larger product is a negligible part of its time.
constexpr std::int64_t most_weights = 1 << 22;

void join(Graph& graph, const std::vector<Node*>& nodes) {
  Node& first = *nodes[0];
  std::vector<Tensor> parts;
  std::vector<std::int64_t> widths;
  for (Node* node : nodes) {
    Tensor& weights = graph.values[node->inputs[1]].constant;
    parts.push_back(weights);
    widths.push_back(weights.shape(1));
    if (node == &first) continue;
    weights.reset();
    first.outputs.push_back(std::exchange(node->outputs, {})[0]);
    first.op += "+" + node->op;
  }
  // The weights are joined only as they are packed, so that few copies are in memory at once.
  first.packing = {fmt::format("joined {}", first.outputs[0]),
                   [parts, pack = first.packing.pack](const Tensor&) {
                     std::vector<const Tensor*> pointers;
                     pointers.reserve(parts.size());
                     for (const Tensor& part : parts) pointers.push_back(&part);
                     const Tensor all = [&] {
                       const ContextScope scope(on_cpu());
                       return ops::concat(pointers, 1);
                     }();
                     return pack(all);
                   }};
  first.function = [widths, multiply = first.function](const Call& call) {
    const Tensor all = multiply(call);
    for (std::int64_t i = 1, start = widths[0]; i < std::ssize(widths); start += widths[i++])
      call.set_output(i, all.slice(-1, start, widths[i]));
    return all.slice(-1, 0, widths[0]);
  };
}

}  // namespace

void join_products(Graph& graph) {
  const std::vector<int> uses = graph.count_uses();
  std::map<const Buffer*, int> views;
  for (const Value& value : graph.values) ++views[value.constant.buffer()];

  std::map<std::pair<ValueId, std::int64_t>, std::vector<Node*>> by_left_operand;
  for (Node& node : graph.nodes) {
    if (!node.packing.is_plain_product) continue;
    const Tensor& weights = graph.values[node.inputs[1]].constant;
    // Weights that are also used elsewhere would be kept twice.
    if (weights && weights.dtype() == DType::bf16 && weights.rank() == 2 &&
        weights.size() <= most_weights && uses[node.inputs[1]] == 1 &&
        views[weights.buffer()] == 1 && !graph.shared.contains(weights))
      by_left_operand[{node.inputs[0], weights.shape(0)}].push_back(&node);
  }
  for (auto& [key, nodes] : by_left_operand) {
    constexpr std::size_t most_joined = 8;
    nodes.resize(std::min(nodes.size(), most_joined));
    if (nodes.size() > 1) join(graph, nodes);
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

}  // namespace anybf16::graph
