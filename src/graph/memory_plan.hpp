#pragma once

#include <vector>

#include "graph/graph.hpp"

namespace anybf16::graph {

/// Where a run keeps each value, and when it lets go of it. A released buffer is the next one that
/// the allocator hands out, while it is still in cache.
struct MemoryPlan {
  static constexpr int no_slot = -1;

  /// Without `reuse`, every value lives to the end of the run.
  MemoryPlan(const Graph& graph, bool reuse);

  int slot_count = 0;
  /// For each value. Constants have no slot.
  std::vector<int> slots;
  /// For each node, the slots to empty after it.
  std::vector<std::vector<int>> releases;
  /// For each input of each node, whether the node may take it.
  std::vector<std::vector<bool>> movable;
};

}  // namespace anybf16::graph
