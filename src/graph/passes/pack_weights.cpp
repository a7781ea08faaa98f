#include <algorithm>
#include <functional>
#include <map>

#include "base/check.hpp"
#include "graph/passes/passes.hpp"
#include "ops/matmul.hpp"

namespace anybf16::graph {
namespace {

bool is_transpose(const Tensor& x, const Tensor& y) {
  return x && x.rank() == 2 && y.rank() == 2 && x.buffer() == y.buffer() &&
         x.offset() == y.offset() && x.dtype() == y.dtype() &&
         x.shape() == Dims{y.shape(1), y.shape(0)} && x.strides() == Dims{y.stride(1), y.stride(0)};
}

/// The largest weights first: each is in memory twice for a moment, and little else is there yet.
std::vector<Node*> nodes_to_pack(Graph& graph) {
  const auto weights = [&](const Node* node) -> const Tensor& {
    return graph.values[node->inputs[1]].constant;
  };
  std::vector<Node*> nodes;
  for (Node& node : graph.nodes) {
    if (node.packing.pack && weights(&node)) nodes.push_back(&node);
  }
  std::ranges::stable_sort(nodes, std::greater(), [&](Node* node) { return weights(node).size(); });
  return nodes;
}

}  // namespace

void pack_weights(Graph& graph) {
  std::vector<int> uses = graph.count_uses();
  const auto replace = [&](ValueId& input, ValueId with) {
    if (--uses[input] == 0) graph.values[input].constant = {};
    input = with;
  };
  std::map<const Buffer*, std::vector<ValueId*>> tables;
  for (Node& node : graph.nodes) {
    if (node.packing.looks_up_rows)
      tables[graph.values[node.inputs[0]].constant.buffer()].push_back(node.inputs.data());
  }

  std::map<std::pair<ValueId, std::string>, ValueId> copies;
  for (Node* node : nodes_to_pack(graph)) {
    const auto [entry, is_new] = copies.try_emplace({node->inputs[1], node->packing.form});
    if (is_new) {
      const Tensor weights = graph.values[node->inputs[1]].constant;
      const Tensor packed = with_context(
          [&] { return node_label(node->op, node->name); },
          [&] { return graph.shared.converted(weights, node->packing.form, node->packing.pack); });
      entry->second = graph.add_constant(packed);
      // An embedding that is also the output matrix is kept once.
      for (ValueId* table : tables[weights.buffer()]) {
        if (ops::is_packed(packed) && packed.shape() == weights.shape() &&
            is_transpose(graph.values[*table].constant, weights))
          replace(*table, graph.add_constant(packed.move_axis(0, 1)));
      }
    }
    replace(node->inputs[1], entry->second);
    node->packing = {};
  }
}

}  // namespace anybf16::graph
