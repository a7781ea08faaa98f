#include <algorithm>
#include <ranges>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed(graph.values.size());
  for (const ValueId output : graph.outputs) needed[output] = true;
  const auto is_dead = [&](const Node& node) {
    return std::ranges::none_of(node.outputs, [&](ValueId output) { return needed[output]; });
  };
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (is_dead(node)) continue;
    for (const ValueId input : node.inputs) {
      if (input != no_value) needed[input] = true;
    }
  }
  std::erase_if(graph.nodes, is_dead);
  for (std::size_t id = 0; id < graph.values.size(); ++id) {
    if (!needed[id]) graph.values[id].constant = {};
  }
}

}  // namespace anybf16::graph
