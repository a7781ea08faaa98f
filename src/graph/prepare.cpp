#include "graph/prepare.hpp"

#include <algorithm>
#include <map>

#include "base/check.hpp"
#include "graph/passes/passes.hpp"
#include "graph/plan.hpp"

namespace anybf16::graph {
namespace {

/// Adds to `shared` the constants that more than one graph has.
void find_shared_weights(const Graph& graph, std::map<const Buffer*, const Graph*>& owners,
                         SharedWeights& shared) {
  for (const Value& value : graph.values) {
    if (value.constant &&
        owners.try_emplace(value.constant.buffer(), &graph).first->second != &graph)
      shared.add(value.constant);
  }
  for (const Node& node : graph.nodes) {
    for (const Subgraph& subgraph : node.subgraphs)
      find_shared_weights(*subgraph.graph, owners, shared);
  }
}

void run_passes(Editor& editor) {
  for (const auto pass :
       {remove_dead_nodes, keep_weights_narrow, fold_constants, broadcast_uniform_constants,
        sink_constants, simplify_transposes, fuse_norms, fuse_rotary, rotate_in_attention,
        protect_value_weights, join_products, quantize_weights, fuse_elementwise, fuse_attention,
        fuse_epilogues, pack_weights, widen_norm_weights, delay_constant_nodes}) {
    pass(editor);
    Interruptible::poll();
  }
}

void prepare(Graph& graph, const PrepareOptions& options, SharedWeights& shared) {
  Editor editor(graph, shared, options.weight_bits);
  if (options.optimize || options.weight_bits != 0) {
    run_passes(editor);
  } else {
    for (const Node& node : editor.nodes()) infer_shapes(graph, node);
  }
  upload_constants(editor);
  editor.finish();

  for (const Node& node : graph.nodes) {
    pass_shapes_to_subgraphs(graph, node);
    for (const Subgraph& subgraph : node.subgraphs) {
      with_context([&] { return label_of(node.origin); },
                   [&] { prepare(*subgraph.graph, options, shared); });
    }
  }
  graph.plan = std::make_shared<Plan>(graph, options.optimize);
}

}  // namespace

std::int64_t bytes_of_constants(const Graph& graph) {
  std::map<const Buffer*, std::int64_t> buffers;
  for (const Value& value : graph.values) {
    const Tensor& x = value.constant;
    if (x) buffers[x.buffer()] = is_packed(x) ? x.bytes() : x.span_in_buffer().second;
  }
  std::int64_t total = 0;
  for (const auto& [buffer, bytes] : buffers) total += bytes;
  for (const Node& node : graph.nodes) {
    for (const Subgraph& subgraph : node.subgraphs) total += bytes_of_constants(*subgraph.graph);
  }
  return total;
}

void prepare(Graph& graph, const PrepareOptions& options) {
  SharedWeights shared;
  std::map<const Buffer*, const Graph*> owners;
  find_shared_weights(graph, owners, shared);
  if (!options.on_progress) return prepare(graph, options, shared);

  const std::int64_t total = bytes_of_constants(graph);
  std::int64_t done = 0;
  shared.on_converted = [&](std::int64_t bytes) {
    options.on_progress(std::min(done += bytes, total), total);
  };
  prepare(graph, options, shared);
  options.on_progress(total, total);
}

Graph draft_of(const Graph& graph) {
  Graph draft = graph;
  SharedWeights shared;
  Editor editor(draft, shared, 4);
  quantize_weights(editor);
  editor.finish();
  for (Node& node : draft.nodes) {
    if (auto* product = node.as<QuantizedMatmul>()) product->how.rough = product->how.bits == 4;
    for (Subgraph& subgraph : node.subgraphs)
      subgraph.graph = std::make_shared<Graph>(draft_of(*subgraph.graph));
  }
  draft.plan = std::make_shared<Plan>(draft, true);
  return draft;
}

}  // namespace anybf16::graph
