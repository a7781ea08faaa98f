#include "graph/passes/product_weights.hpp"

#include <algorithm>
#include <functional>

#include "core/context.hpp"

namespace anybf16::graph {

bool has_weights(const Editor& editor, const Node& node, std::size_t i) {
  const auto is_constant = [&](ValueId id) {
    return static_cast<bool>(editor.graph().constant(id));
  };
  const Node* concat = editor.producer_of_kind<Concat>(node.input(i));
  return is_constant(node.input(i)) ||
         (concat != nullptr && std::ranges::all_of(concat->inputs, is_constant));
}

Tensor weights_of(const Editor& editor, const Node& node, std::size_t i) {
  const Node* concat = editor.producer(node.inputs[i]);
  if (concat == nullptr) return editor.graph().constant(node.inputs[i]);
  std::vector<const Tensor*> parts;
  parts.reserve(concat->inputs.size());
  for (const ValueId id : concat->inputs) parts.push_back(&editor.graph().constant(id));
  const ContextScope scope(on_cpu());
  return concat->as<Concat>()->run({parts, {}, {}});
}

void sort_by_weights(const Editor& editor, std::vector<Node*>& products) {
  std::ranges::stable_sort(products, std::greater(), [&](const Node* node) {
    const Dims* shape = editor.graph().shape(node->inputs[1]);
    return shape != nullptr && std::ranges::all_of(*shape, is_known) ? element_count(*shape) : 0;
  });
}

}  // namespace anybf16::graph
