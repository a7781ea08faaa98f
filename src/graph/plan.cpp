#include "graph/plan.hpp"

#include <algorithm>

#include "anybf16/device.hpp"

namespace anybf16::graph {

Plan::Plan(const Graph& graph, bool optimized)
    : optimized(optimized), slots(graph.values.size(), no_slot) {
  std::vector<int> uses = graph.count_uses();
  std::vector<int> free_slots;
  const auto assign = [&](ValueId id) {
    if (free_slots.empty()) free_slots.push_back(slot_count++);
    slots[id] = free_slots.back();
    free_slots.pop_back();
  };

  for (const ValueId input : graph.inputs) assign(input);
  for (const Node& node : graph.nodes) {
    most_inputs = std::max(most_inputs, node.inputs.size());
    most_outputs = std::max(most_outputs, node.outputs.size());
    std::vector<int> released;
    for (const ValueId input : node.inputs) {
      const int slot = input != no_value ? slots[input] : no_slot;
      inputs.push_back({input, slot, optimized && slot != no_slot && uses[input] == 1});
    }
    for (const ValueId input : node.inputs) {
      if (optimized && input != no_value && slots[input] != no_slot && --uses[input] == 0)
        released.push_back(slots[input]);
    }
    for (const ValueId output : node.outputs) {
      assign(output);
      updates.push_back(slots[output]);
      if (optimized && uses[output] == 0) released.push_back(slots[output]);
    }
    for (auto* list : {&free_slots, &updates})
      list->insert(list->end(), released.begin(), released.end());
    updates.push_back(no_slot);
  }
}

std::optional<Arena> Plan::arena_for(std::span<const Tensor> tensors) const {
  // Never waits: in the child of a fork, the lock may belong to a thread that is gone.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock || !optimized) return std::nullopt;
  const auto shape_of = [](const Tensor& x) -> const Dims& { return x.shape(); };
  if (!std::ranges::equal(last_shapes_, tensors, {}, {}, shape_of)) {
    last_shapes_.resize(tensors.size());
    std::ranges::transform(tensors, last_shapes_.begin(), shape_of);
    layout_.reset();
    return std::nullopt;
  }
  if (layout_ == nullptr) return Arena();
  // An arena is held for the whole run, so near the limit it could fail where single results fit.
  constexpr int share_of_limit = 4;
  if (layout_->bytes == 0 || layout_->bytes > get_memory_limit() / share_of_limit)
    return std::nullopt;
  return Arena(layout_);
}

void Plan::learn_from(Arena& arena) const {
  if (!arena.is_recording()) return;
  auto layout = std::make_shared<const ArenaLayout>(arena.lay_out());
  if (layout->bytes > 0) release_idle_memory();  // The blocks that the arena replaces.
  if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) layout_ = std::move(layout);
}

}  // namespace anybf16::graph
