#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "core/arena.hpp"
#include "graph/graph.hpp"

namespace anybf16::graph {

/// Where a run keeps each value, and when it lets go of it. A released buffer is the next one that
/// the allocator hands out, while it is still in cache.
///
/// The lists hold the entries of all nodes, one after another. Weights push a plan out of the
/// cache, and this way a run reads it in order.
class Plan {
 public:
  static constexpr int no_slot = -1;

  struct Input {
    ValueId value;
    int slot;
    bool movable;  ///< Whether the node may take it.
  };

  /// Without `optimized`, every value lives to the end of the run.
  Plan(const Graph& graph, bool optimized);

  /// The allocator for a run on `tensors`. There is none unless the last run had the same shapes.
  /// The first such run is recorded, and later ones follow its layout.
  std::optional<Arena> arena_for(std::span<const Tensor> tensors) const;
  /// Takes what `arena_for` gave, after a run that succeeded.
  void learn_from(Arena& arena) const;

  bool optimized;
  int slot_count = 0;
  std::size_t most_inputs = 0;
  std::size_t most_outputs = 0;
  /// For each value. Constants have no slot.
  std::vector<int> slots;
  std::vector<Input> inputs;
  /// The slot of each output, then the slots to empty after the node, and then `no_slot`.
  std::vector<int> updates;

 private:
  mutable std::mutex mutex_;
  mutable std::vector<Dims> last_shapes_;
  mutable std::shared_ptr<const ArenaLayout> layout_;
};

}  // namespace anybf16::graph
