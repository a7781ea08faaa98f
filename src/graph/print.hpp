#pragma once

#include <string>

#include "graph/graph.hpp"

namespace anybf16::graph {

/// One line for the node, like `%7 = softmax(%6) axis -1 : bfloat16[s0,12]`, and then the lines of
/// its subgraphs. %N is a value, and sN an extent that only a run can know.
std::string to_string(const Graph& graph, const Node& node);

/// The lines of every node.
std::string to_string(const Graph& graph);

}  // namespace anybf16::graph
