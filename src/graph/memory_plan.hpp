#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace anybf16::graph {

/// Where a run keeps each value, and when it lets go of it. A released buffer is the next one that
/// the allocator hands out, while it is still in cache.
///
/// The lists hold the entries of all nodes, one after another. Weights push a plan out of the
/// cache, and this way a run reads it in order.
struct MemoryPlan {
  static constexpr int no_slot = -1;

  struct Input {
    ValueId value;
    int slot;
    bool movable;  ///< Whether the node may take it.
  };

  /// Without `reuse`, every value lives to the end of the run.
  MemoryPlan(const Graph& graph, bool reuse);

  int slot_count = 0;
  /// For each value. Constants have no slot.
  std::vector<int> slots;
  std::vector<Input> inputs;
  /// The slot of each output, then the slots to empty after the node, and then `no_slot`.
  std::vector<int> updates;
};

}  // namespace anybf16::graph
