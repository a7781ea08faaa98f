#include <algorithm>
#include <utility>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {

void delay_constant_nodes(Graph& graph) {
  std::vector<Node> ordered;
  ordered.reserve(graph.nodes.size());
  std::vector<Node*> waiting(graph.values.size());  // By each of its outputs.
  const auto is_waiting = [&](ValueId id) { return id != no_value && waiting[id] != nullptr; };
  const auto is_known = [&](ValueId id) {
    return id == no_value || graph.values[id].constant || is_waiting(id);
  };

  // Puts `node` next, after the waiting nodes that it needs.
  std::vector<Node*> path;
  const auto place = [&](Node* node) {
    for (path = {node}; !path.empty();) {
      Node& last = *path.back();
      if (const auto needed = std::ranges::find_if(last.inputs, is_waiting);
          needed != last.inputs.end()) {
        path.push_back(waiting[*needed]);
        continue;
      }
      for (const ValueId output : last.outputs) waiting[output] = nullptr;
      ordered.push_back(std::move(last));
      path.pop_back();
    }
  };

  for (Node& node : graph.nodes) {
    if (std::ranges::all_of(node.inputs, is_known)) {
      for (const ValueId output : node.outputs) waiting[output] = &node;
    } else {
      place(&node);
    }
  }
  for (const ValueId output : graph.outputs) {
    if (is_waiting(output)) place(waiting[output]);
  }
  graph.nodes = std::move(ordered);
}

}  // namespace anybf16::graph
