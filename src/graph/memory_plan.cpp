#include "graph/memory_plan.hpp"

#include <algorithm>

namespace anybf16::graph {

MemoryPlan::MemoryPlan(const Graph& graph, bool reuse) : slots(graph.values.size(), no_slot) {
  std::vector<int> uses = graph.count_uses();
  std::vector<int> free_slots;
  const auto assign = [&](ValueId id) {
    if (free_slots.empty()) free_slots.push_back(slot_count++);
    slots[id] = free_slots.back();
    free_slots.pop_back();
  };

  for (const ValueId input : graph.inputs) assign(input);
  for (const Node& node : graph.nodes) {
    std::vector<int>& released = releases.emplace_back();
    std::vector<bool>& may_take = movable.emplace_back();
    for (const ValueId input : node.inputs) {
      const bool last = reuse && input != no_value && slots[input] != no_slot && --uses[input] == 0;
      if (last) released.push_back(slots[input]);
      may_take.push_back(last && std::ranges::count(node.inputs, input) == 1);
    }
    for (const ValueId output : node.outputs) {
      assign(output);
      if (reuse && uses[output] == 0) released.push_back(slots[output]);
    }
    free_slots.insert(free_slots.end(), released.begin(), released.end());
  }
}

}  // namespace anybf16::graph
