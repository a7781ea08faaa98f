// Finding the weights of products, for the passes that replace them.
#pragma once

#include <vector>

#include "graph/passes/editor.hpp"

namespace anybf16::graph {

/// Whether input `i` is constant, or a concat of constants that `join_products` has left.
bool has_weights(const Editor& editor, const Node& node, std::size_t i);

/// The value of such an input.
Tensor weights_of(const Editor& editor, const Node& node, std::size_t i);

/// Puts the products with the largest weights first. Weights are in memory twice for a moment while
/// they are replaced, and at first little else is there.
void sort_by_weights(const Editor& editor, std::vector<Node*>& products);

}  // namespace anybf16::graph
