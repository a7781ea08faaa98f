#pragma once

#include "graph/graph.hpp"

namespace anybf16::graph {

/// Makes a graph and its subgraphs ready to run in the current context: runs the passes, and makes
/// the plans. Without `optimize` constants are only uploaded, and a run copies each node's results
/// to new row-major tensors.
void prepare(Graph& graph, bool optimize);

}  // namespace anybf16::graph
