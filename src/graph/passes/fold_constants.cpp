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
  return node.program && is_narrow_float(input.dtype()) &&
         size_of(graph.values[node.outputs[0]].dtype) > size_of(input.dtype()) &&
         std::ranges::count_if(input.shape(), [](std::int64_t n) { return n > 1; }) > 1;
}

bool try_fold(Graph& graph, const Node& node) {
  // The weights in a subgraph are on the device already.
  if (node.has_subgraph) return false;
  std::vector<const Tensor*> inputs;
  std::int64_t allowed_bytes = 1 << 20;
  for (const ValueId id : node.inputs) {
    inputs.push_back(id == no_value ? &Call::omitted : &graph.values[id].constant);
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
  if (allowed_bytes < 0 && !node.packing.arranges_weights) return false;
  const bool shared =
      std::ranges::any_of(inputs, [&](const Tensor* x) { return graph.shared.contains(*x); });
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    graph.values[node.outputs[i]].constant = shared ? graph.shared.derived(outputs[i]) : outputs[i];
  }
  return true;
}

}  // namespace

void fold_constants(Graph& graph) {
  const ContextScope scope(on_cpu());
  std::vector<int> uses = graph.count_uses();
  for (Node& node : graph.nodes) {
    if (!try_fold(graph, node)) continue;
    for (const ValueId input : node.inputs) {
      if (input != no_value && --uses[input] == 0) graph.values[input].constant = {};
    }
    node = {};
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
}

}  // namespace anybf16::graph
