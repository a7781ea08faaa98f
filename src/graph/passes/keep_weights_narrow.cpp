#include <set>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {

void keep_weights_narrow(Editor& editor) {
  std::set<ValueId> moved_weights;
  for (Node& node : editor.nodes()) {
    if (node.as<Matmul>() || node.as<Gemm>() || node.as<Conv>()) {
      if (const ValueId narrow = editor.narrow_source(node.inputs[1]); narrow != no_value)
        editor.replace_input(node, 1, narrow);
      continue;
    }
    const ValueId narrow = editor.narrow_source(node.input(0));
    if (narrow == no_value) continue;
    const bool is_weights = editor.graph().constant(narrow) || moved_weights.contains(narrow);
    const bool gathers = node.as<Gather>() || node.as<GatherElements>();
    if (!gathers && !(is_weights && (node.as<Reshape>() || node.as<Transpose>()))) continue;

    Values inputs = node.inputs;
    inputs[0] = narrow;
    const ValueId moved =
        editor.insert_before(node, node.operation, inputs, editor.type_of(narrow));
    if (is_weights) moved_weights.insert(moved);
    editor.replace(node, editor.producer(node.inputs[0])->operation, {moved});
  }
}

}  // namespace anybf16::graph
