#include "generate/checkpoint_steps.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/shapes.hpp"
#include "generate/fed_caches.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "session/internals.hpp"

namespace anybf16::generate {
namespace {

/// With more rows, the device takes longer over a step than the host does.
constexpr std::int64_t most_replayed_rows = 32;
/// Each holds on to the memory of one layer's results, and of its logits.
constexpr std::size_t most_replays = 24;

Tensor run_session(const InferenceSession& session, const CheckpointStep& step,
                   const Tensor& tokens, const Tensor& positions,
                   std::span<const primitive::KeyPages> pages) {
  std::vector<Tensor> inputs(session.inputs().size());
  for (std::size_t i = 0; i < inputs.size() && !is_cache(session.inputs()[i]); ++i) {
    const std::string& name = session.inputs()[i].name;
    if (name == "input_ids") inputs[i] = tokens.unsqueeze(0);
    if (name == "position_ids") inputs[i] = positions.unsqueeze(0);
    if (name == "text_length") inputs[i] = ops::from_ints({&step.text_length, 1}).at(0, 0);
  }
  // What matrix units give a row depends on the other rows of its step.
  return SessionInternals::run(session, std::move(inputs),
                               {.texts = {step.texts, pages}, .reproducible = true})[0];
}

}  // namespace

Tensor run_on_cpu(const InferenceSession& session, const CheckpointStep& step) {
  return run_session(session, step, ops::from_ints(step.tokens), ops::from_ints(step.positions),
                     {});
}

// A replay would not swap recurrent state, nor choose other rotary factors.
DeviceSteps::DeviceSteps(const checkpoint::CacheRules& rules)
    : may_replay_(rules.recurrent_bytes.empty() && !rules.rotary_change.happens()) {
  for (const auto& keys : rules.keys) pools_.emplace_back(keys.heads, keys.head_size);
}

void DeviceSteps::reserve_pages(const CheckpointStep& step) {
  for (std::size_t slot = 0; slot < pools_.size(); ++slot) {
    for (const graph::TextRows& text : step.texts) {
      const std::int64_t before = pools_[slot].pages();
      // Replays have the addresses of the pages as they were, so they go even if this throws.
      std::map<Shape, Repeated> repeated = std::exchange(repeated_, {});
      text.state->keys[slot].reserve(text.past, text.count, pools_[slot]);
      if (pools_[slot].pages() == before) repeated_ = std::move(repeated);
    }
  }
}

/// The token, the position and the text of each row, and then each slot's table of pages.
Tensor DeviceSteps::numbers_of(const CheckpointStep& step, const Shape& shape) const {
  std::vector<std::int64_t> numbers = step.tokens;
  numbers.append_range(step.positions);
  for (std::int64_t i = 0; i < shape.texts; ++i)
    numbers.insert(numbers.end(), step.texts[i].count, i);
  for (std::size_t slot = 0; slot < pools_.size(); ++slot) {
    for (const graph::TextRows& text : step.texts) {
      const auto blocks = text.state->keys[slot].last(text.count, text.past + text.count).blocks;
      for (const auto& block : blocks) numbers.push_back(block ? block->page : 0);
      numbers.insert(numbers.end(), shape.blocks - blocks.size(), 0);
    }
  }
  return ops::from_ints(numbers);
}

Tensor DeviceSteps::run_graph(const InferenceSession& session, const CheckpointStep& step,
                              const Shape& shape, const Tensor& numbers) const {
  std::int64_t used = 0;
  const auto next = [&](const Dims& extents) {
    const std::int64_t count = element_count(extents);
    return ops::reshape(numbers.slice(0, std::exchange(used, used + count), count), extents);
  };
  const Tensor tokens = next({shape.rows});
  const Tensor positions = next({shape.rows});
  const Tensor texts = next({shape.rows});
  std::vector<primitive::KeyPages> pages;
  pages.reserve(pools_.size());
  for (const ops::KeyPool& pool : pools_)
    pages.push_back(
        {pool.keys(), pool.values(), next({shape.texts, shape.blocks}), texts, positions});
  return run_session(session, step, tokens, positions, pages);
}

DeviceSteps::Repeated& DeviceSteps::find_repeated(const Shape& shape) {
  if (repeated_.size() == most_replays && !repeated_.contains(shape)) {
    repeated_.erase(std::ranges::min_element(
        repeated_, {}, [](const auto& entry) { return entry.second.last_step; }));
  }
  return repeated_[shape];
}

Tensor DeviceSteps::run(const InferenceSession& session, const CheckpointStep& step) {
  const DeviceMemory& memory = *ops::current_backend().memory();
  reserve_pages(step);
  const std::uint64_t blocks = std::ranges::max(step.positions) / primitive::KeyBlock::tokens + 1;
  const Shape shape{std::ssize(step.tokens), std::ssize(step.texts),
                    static_cast<std::int64_t>(std::bit_ceil(blocks))};
  const Tensor numbers = numbers_of(step, shape);
  const auto run_once = [&] { return run_graph(session, step, shape, memory.upload(numbers)); };
  const auto is_all_wanted = [](const graph::TextRows& text) { return text.wanted == text.count; };
  if (!may_replay_ || shape.rows > most_replayed_rows ||
      !std::ranges::all_of(step.texts, is_all_wanted))
    return run_once();

  Repeated& repeated = find_repeated(shape);
  const bool is_first = std::exchange(repeated.last_step, ++steps_) == 0;
  if (is_first || (repeated.was_recorded && !repeated.replay)) return run_once();
  try {
    if (repeated.replay) {
      memory.overwrite(numbers, repeated.numbers);
      repeated.replay->run();
    } else {
      repeated.numbers = memory.upload(numbers);
      repeated.replay = memory.record(
          [&] { repeated.logits = run_graph(session, step, shape, repeated.numbers); });
      repeated.was_recorded = true;
    }
  } catch (...) {
    repeated_.erase(shape);
    throw;
  }
  return repeated.logits;
}

}  // namespace anybf16::generate
