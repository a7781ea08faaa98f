#include "graph/memory_plan.hpp"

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
    std::vector<int> released;
    for (const ValueId input : node.inputs) {
      const int slot = input != no_value ? slots[input] : no_slot;
      inputs.push_back({input, slot, reuse && slot != no_slot && uses[input] == 1});
    }
    for (const ValueId input : node.inputs) {
      if (reuse && input != no_value && slots[input] != no_slot && --uses[input] == 0)
        released.push_back(slots[input]);
    }
    for (const ValueId output : node.outputs) {
      assign(output);
      updates.push_back(slots[output]);
      if (reuse && uses[output] == 0) released.push_back(slots[output]);
    }
    for (auto* list : {&free_slots, &updates})
      list->insert(list->end(), released.begin(), released.end());
    updates.push_back(no_slot);
  }
}

}  // namespace anybf16::graph
