#include <utility>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {

void sink_constants(Editor& editor) {
  for (Node& node : editor.nodes()) {
    if (node.subgraphs.empty()) continue;
    Values kept = node.inputs;
    for_each_capture(node, [&](Subgraph& subgraph, std::size_t inside, std::size_t outside) {
      const ValueId narrow = editor.narrow_source(node.inputs[outside]);
      const Tensor& constant =
          editor.graph().constant(narrow != no_value ? narrow : node.inputs[outside]);
      if (!constant) return;
      editor.shared().add(constant);

      Graph& inner = *subgraph.graph;
      const ValueId id = inner.inputs[inside];
      if (narrow == no_value) {
        inner.set_constant(id, constant);
      } else {
        Node cast = *editor.producer(node.inputs[outside]);
        cast.inputs = {inner.add_constant(constant)};
        cast.outputs = {id};
        inner.nodes.insert(inner.nodes.begin(), std::move(cast));
      }
      inner.inputs.erase(inner.inputs.begin() + inside);
      --subgraph.captured;
      kept.erase(kept.begin() + outside);
    });
    editor.replace(node, node.operation, std::move(kept));
  }
}

}  // namespace anybf16::graph
