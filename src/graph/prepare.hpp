#pragma once

#include <cstdint>
#include <functional>

#include "graph/graph.hpp"

namespace anybf16::graph {

struct PrepareOptions {
  /// Without this, constants are only uploaded, and a run copies each node's results to new
  /// row-major tensors. Quantising runs the passes all the same, since it needs them.
  bool optimize = true;
  int weight_bits = 0;  ///< 4 or 8 to quantise the weights of products.
  /// If set, is told now and then how many bytes of weights are ready, and of how many.
  std::function<void(std::int64_t done, std::int64_t total)> on_progress = {};
};

/// Makes a graph and its subgraphs ready to run in the current context: runs the passes, and makes
/// the plans.
void prepare(Graph& graph, const PrepareOptions& options);

/// A copy of a prepared graph on the CPU that is quicker and only about right, to guess tokens
/// with. Its products have 4-bit weights, and are `rough`. It shares the other constants.
Graph draft_of(const Graph& graph);

/// Counts a buffer once in each graph that has it, and packed weights at 16 bits.
std::int64_t bytes_of_constants(const Graph& graph);

}  // namespace anybf16::graph
