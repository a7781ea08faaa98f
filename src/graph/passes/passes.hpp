// The passes, in the order in which they run. None changes a bit of any output.
#pragma once

#include "graph/graph.hpp"

namespace anybf16::graph {

/// Drops the nodes and the constants that no output depends on.
void remove_dead_nodes(Graph& graph);

/// Runs the nodes whose inputs are all constant, unless the result would take much more memory.
void fold_constants(Graph& graph);

/// Joins each elementwise node into the one elementwise node that reads it.
void fuse_elementwise(Graph& graph);

/// Moves each node that constant folding has left to just before the first use of its result.
/// Otherwise all the weights that a model widens or dequantises at its start would be in memory
/// at once.
void delay_constant_nodes(Graph& graph);

/// Makes one product of those that multiply the same value by small constant matrices, as the
/// projections of attention do. `pack_weights` must follow.
void join_products(Graph& graph);

/// Replaces constant weights by the form that the current back end multiplies by fastest.
void pack_weights(Graph& graph);

/// Moves the constants to the current device, but for those that the host must read.
void upload_constants(Graph& graph);

}  // namespace anybf16::graph
