#include <map>

#include "core/check.hpp"
#include "graph/passes.hpp"

namespace anybf16::graph {

void pack_weights(Graph& graph) {
  std::vector<int> uses = graph.count_uses();
  std::map<std::pair<ValueId, std::string>, ValueId> packed;
  for (Node& node : graph.nodes) {
    if (!node.packing.pack || !graph.values[node.inputs[1]].constant) continue;
    const ValueId weights = node.inputs[1];
    const auto [entry, is_new] = packed.try_emplace({weights, node.packing.form});
    if (is_new) {
      entry->second = graph.add_constant(
          with_context([&] { return node_label(node.op, node.name); },
                       [&] { return node.packing.pack(graph.values[weights].constant); }));
    }
    node.inputs[1] = entry->second;
    // One at a time, so that the weights are never all in memory twice.
    if (--uses[weights] == 0) graph.values[weights].constant = {};
  }
}

}  // namespace anybf16::graph
