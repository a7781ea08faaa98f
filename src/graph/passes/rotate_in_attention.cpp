#include "graph/passes/passes.hpp"
#include "ops/devices.hpp"

namespace anybf16::graph {

void rotate_in_attention(Editor& editor) {
  if (!ops::current_backend().has_kernel<primitive::PagedAttention>()) return;
  for (Node& node : editor.nodes()) {
    const auto* attention = node.as<Attention>();
    if (attention == nullptr) continue;
    const Node* queries = editor.sole_source<SpelledRotate>(node.inputs[0]);
    const Node* keys = editor.sole_source<SpelledRotate>(node.inputs[1]);
    if (queries == nullptr || keys == nullptr || queries->inputs[1] != keys->inputs[1] ||
        queries->inputs[2] != keys->inputs[2])
      continue;
    Values inputs = node.inputs;
    inputs.resize(Attention::sines + 1, no_value);
    inputs[0] = queries->inputs[0];
    inputs[1] = keys->inputs[0];
    inputs[Attention::cosines] = queries->inputs[1];
    inputs[Attention::sines] = queries->inputs[2];
    editor.fuse(node, Attention(*attention), inputs);
  }
}

}  // namespace anybf16::graph
