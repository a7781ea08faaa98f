#include "generate/block_caches.hpp"

#include <algorithm>
#include <iterator>

#include "core/shapes.hpp"

namespace anybf16::generate {
namespace {

/// Of the recurrent state, apart from those for guesses.
constexpr std::size_t most_copies = 3;

}  // namespace

BlockCaches::BlockCaches(const checkpoint::CacheRules& rules) : rules_(rules) {
  state_.keys.resize(rules.keys.size());
  state_.recurrent.resize(rules.recurrent_bytes.size());
}

std::int64_t BlockCaches::bytes_for(const checkpoint::CacheRules& rules, std::int64_t length) {
  constexpr std::int64_t block = primitive::KeyBlock::tokens;
  std::int64_t bytes = 0;
  for (const auto& [heads, head_size, window] : rules.keys) {
    const std::int64_t token_bytes =
        2 * heads * round_up(head_size, primitive::KeyBlock::strip_columns) * size_of(DType::bf16);
    // Besides a window: what lies before it in its first sum, and a step of up to a block.
    const std::int64_t kept =
        window > 0 ? window + primitive::summed_keys_unit(window) + most_guesses + block : length;
    bytes += round_up(std::min(length, kept), block) * token_bytes;
  }
  for (const std::int64_t state : rules.recurrent_bytes)
    bytes += (1 + std::int64_t{most_copies}) * state;
  return bytes;
}

std::int64_t BlockCaches::first_needed(std::size_t slot, std::int64_t length) const {
  const std::int64_t window = rules_.keys[slot].window;
  return window > 0 ? primitive::first_summed_key(length, window) : 0;
}

graph::TextRows BlockCaches::begin_step(std::int64_t count, std::int64_t wanted,
                                        std::int64_t guesses, std::int64_t fork) {
  for (std::size_t i = 0; i < state_.keys.size(); ++i)
    state_.keys[i].keep(first_needed(i, length_ - most_guesses), length_);
  if (guesses > 0) {
    first_guess_ = std::min(first_guess_, length_ + count - guesses);
  } else if (count > 1 && first_guess_ == no_guess && state_.earlier.size() >= most_copies) {
    const auto oldest = state_.earlier.begin();
    state_.earlier.erase(oldest->first == fork ? std::next(oldest) : oldest);
  }
  is_in_step_ = true;
  // The same prompt again needs the logits of its last token, and so the state before that.
  const std::int64_t undoable = guesses > 0 ? guesses : count > 1 ? 1 : 0;
  return {&state_, length_, count, wanted, undoable};
}

void BlockCaches::end_step(std::int64_t count) {
  length_ += count;
  is_in_step_ = false;
}

std::int64_t BlockCaches::kept_of(std::int64_t length) const {
  length = std::min(length, length_);
  if (!state_.recurrent.empty() && (length < length_ || is_in_step_)) {
    // An unfinished step may have begun a copy at `length_`.
    const auto later = state_.earlier.upper_bound(std::min(length, length_ - 1));
    length = later == state_.earlier.begin() ? 0 : std::prev(later)->first;
  }
  for (std::size_t i = 0; i < state_.keys.size(); ++i) {
    if (state_.keys[i].first_kept() > first_needed(i, length)) return 0;
  }
  return length;
}

void BlockCaches::truncate(std::int64_t length) {
  length = kept_of(length);
  if (length == 0) {
    std::ranges::fill(state_.recurrent, Tensor());
  } else if (!state_.recurrent.empty() && length < length_) {
    state_.recurrent = state_.earlier.at(length);
  }
  state_.earlier.erase(
      state_.earlier.lower_bound(length == 0 ? 0 : std::min(length + 1, first_guess_)),
      state_.earlier.end());
  for (ops::KeyBlocks& blocks : state_.keys) blocks.keep(0, length);
  length_ = length;
  is_in_step_ = false;
  first_guess_ = no_guess;
}

}  // namespace anybf16::generate
