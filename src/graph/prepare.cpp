#include "graph/prepare.hpp"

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
        sink_constants, simplify_transposes, fuse_norms, fuse_rotary, join_products,
        fuse_elementwise, fuse_attention, fuse_epilogues, pack_weights, delay_constant_nodes}) {
    pass(editor);
    Interruptible::poll();
  }
}

void prepare(Graph& graph, bool optimize, SharedWeights& shared) {
  Editor editor(graph, shared);
  if (optimize) {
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
                   [&] { prepare(*subgraph.graph, optimize, shared); });
    }
  }
  graph.plan = std::make_shared<Plan>(graph, optimize);
}

}  // namespace

void prepare(Graph& graph, bool optimize) {
  SharedWeights shared;
  std::map<const Buffer*, const Graph*> owners;
  find_shared_weights(graph, owners, shared);
  prepare(graph, optimize, shared);
}

}  // namespace anybf16::graph
