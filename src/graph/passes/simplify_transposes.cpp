#include <utility>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

Dims with_last_two_swapped(Dims dims) {
  std::swap(dims[dims.size() - 2], dims.back());
  return dims;
}

}  // namespace

void simplify_transposes(Editor& editor) {
  Graph& graph = editor.graph();
  for (Node& node : editor.nodes()) {
    if (!node.as<Reshape>()) continue;
    const Node* swap = editor.producer_of_kind<Transpose>(node.inputs[0]);
    if (swap == nullptr || swap->as<Transpose>()->order != Dims{0, 2, 1}) continue;
    const Node* first = editor.producer_of_kind<Reshape>(swap->inputs[0]);
    const Dims* shape = first != nullptr ? graph.shape(first->inputs[0]) : nullptr;
    if (shape == nullptr || shape->size() < 2 || shape->contains(0)) continue;

    const std::optional<Dims> matrices = Inference(graph, *first).elements(1);
    const Dims swapped = with_last_two_swapped(*shape);
    if (!matrices || matrices->size() != 3 || matrices->from(1) != shape->from(shape->size() - 2) ||
        Inference(graph, node).elements(1) != swapped)
      continue;
    node.origin = swap->origin;
    editor.replace(node, Transpose{with_last_two_swapped(Dims::range(0, swapped.size()))},
                   {first->inputs[0]});
  }
}

}  // namespace anybf16::graph
