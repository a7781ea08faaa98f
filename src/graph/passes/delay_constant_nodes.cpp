#include <algorithm>
#include <list>
#include <vector>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {

void delay_constant_nodes(Editor& editor) {
  using Position = std::list<Node>::iterator;
  std::list<Node>& nodes = editor.nodes();
  std::list<Node> delayed;
  std::vector<Position> waiting(editor.graph().values.size(), delayed.end());  // By each output.
  const auto is_waiting = [&](ValueId id) {
    return id != no_value && waiting[id] != delayed.end();
  };
  const auto is_known = [&](ValueId id) {
    return id == no_value || editor.graph().constant(id) || is_waiting(id);
  };

  // Puts the waiting nodes that `needed` depend on before `place`.
  std::vector<Position> path;
  const auto bring = [&](const Values& needed, Position place) {
    for (const ValueId id : needed) {
      if (is_waiting(id)) path = {waiting[id]};
      while (!path.empty()) {
        const Position last = path.back();
        if (const auto input = std::ranges::find_if(last->inputs, is_waiting);
            input != last->inputs.end()) {
          path.push_back(waiting[*input]);
          continue;
        }
        for (const ValueId output : last->outputs) waiting[output] = delayed.end();
        nodes.splice(place, delayed, last);
        path.pop_back();
      }
    }
  };

  for (auto next = nodes.begin(); next != nodes.end();) {
    const Position node = next++;
    if (!std::ranges::all_of(node->inputs, is_known)) {
      bring(node->inputs, node);
      continue;
    }
    delayed.splice(delayed.end(), nodes, node);
    for (const ValueId output : node->outputs) waiting[output] = node;
  }
  bring(editor.graph().outputs, nodes.end());
}

}  // namespace anybf16::graph
