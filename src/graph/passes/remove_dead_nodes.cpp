#include <algorithm>
#include <vector>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {

void remove_dead_nodes(Editor& editor) {
  const auto is_used = [&](ValueId id) { return editor.uses(id) > 0; };
  // Erasing a node also erases the earlier ones that only it needed.
  for (auto next = editor.nodes().begin(); next != editor.nodes().end();) {
    Node& node = *next++;
    if (std::ranges::none_of(node.outputs, is_used)) editor.erase(node);
  }
  std::vector<Value>& values = editor.graph().values;
  for (ValueId id = 0; id < std::ssize(values); ++id) {
    if (!is_used(id)) values[id].constant.reset();
  }
}

}  // namespace anybf16::graph
