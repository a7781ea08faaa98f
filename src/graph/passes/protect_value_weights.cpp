#include <algorithm>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

/// The product that `id` comes from by views, a norm or a bias. Null if there is none.
Matmul* product_behind(const Editor& editor, ValueId id) {
  while (Node* node = editor.producer(id)) {
    if (auto* product = node->as<Matmul>()) return product;
    if (!node->as<Transpose>() && !node->as<Reshape>() && !node->as<Norm>() &&
        !editor.step(id, Op::add))
      break;
    id = node->inputs[0];
  }
  return nullptr;
}

}  // namespace

void protect_value_weights(Editor& editor) {
  for (const Node& node : editor.nodes()) {
    Matmul* product = node.as<Attention>() ? product_behind(editor, node.input(2)) : nullptr;
    if (product != nullptr) product->least_bits = std::max(product->least_bits, 8);
  }
}

}  // namespace anybf16::graph
