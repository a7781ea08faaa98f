#include <algorithm>

#include "anybf16/interrupt.hpp"
#include "core/context.hpp"
#include "core/element.hpp"
#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

/// The bytes of the distinct elements: a broadcast takes no room.
std::int64_t footprint(const Tensor& x) {
  std::int64_t bytes = size_of(x.dtype());
  for (int axis = 0; axis < x.rank(); ++axis) bytes *= x.stride(axis) == 0 ? 1 : x.shape(axis);
  return bytes;
}

/// Weights stay in 16 bits even if the graph casts them at once. Vectors are too small to matter.
bool widens_weights(const Graph& graph, const Node& node, const Tensor& input) {
  return node.as<Elementwise>() != nullptr && is_narrow_float(input.dtype()) &&
         size_of(graph.values[node.outputs[0]].dtype) > size_of(input.dtype()) &&
         std::ranges::count_if(input.shape(), [](std::int64_t n) { return n > 1; }) > 1;
}

bool try_fold(Graph& graph, const Node& node, SharedWeights& weights) {
  if (!node.subgraphs.empty()) return false;  // They are not ready to run.
  const auto folds = node.as<Opaque>() ? node.as<Opaque>()->folds : Opaque::Folds::unless_it_grows;
  if (folds == Opaque::Folds::never) return false;
  std::vector<const Tensor*> inputs;
  std::int64_t allowed_bytes = 1 << 20;
  for (const ValueId id : node.inputs) {
    inputs.push_back(&graph.constant(id));
    if (id == no_value) continue;
    if (!*inputs.back() || widens_weights(graph, node, *inputs.back())) return false;
    allowed_bytes += footprint(*inputs.back());
  }
  std::vector<Tensor> outputs(node.outputs.size());
  try {
    node.run({inputs, {}, outputs});
  } catch (const Interrupted&) {
    throw;
  } catch (const Error&) {
    return false;  // It may be in a branch that never runs. If it does run, it fails then.
  }
  for (const Tensor& output : outputs) allowed_bytes -= footprint(output);
  if (allowed_bytes < 0 && folds != Opaque::Folds::always) return false;
  const bool shared =
      std::ranges::any_of(inputs, [&](const Tensor* x) { return weights.contains(*x); });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    graph.set_constant(node.outputs[i], shared ? weights.derived(outputs[i]) : outputs[i]);
  }
  return true;
}

}  // namespace

void fold_constants(Editor& editor) {
  const ContextScope scope(on_cpu());
  Graph& graph = editor.graph();
  for (auto next = editor.nodes().begin(); next != editor.nodes().end();) {
    Node& node = *next++;
    if (!try_fold(graph, node, editor.shared())) {
      const Tensor result = infer_shapes(graph, node);
      if (!result) continue;
      graph.set_constant(node.outputs[0], result);
    }
    editor.erase(node);
  }
}

}  // namespace anybf16::graph
