// The caches of a checkpoint, which its graph is given as an object.
#pragma once

#include <cstdint>
#include <limits>

#include "frontends/checkpoint/import.hpp"
#include "generate/caches.hpp"
#include "graph/texts.hpp"

namespace anybf16::generate {

/// Keys and values can be cut anywhere that their window reaches. Recurrent state can only go back
/// to a copy. One is kept before each guess, and before the last token of each long step.
class BlockCaches final : public Caches {
 public:
  /// `rules` must outlive it.
  explicit BlockCaches(const checkpoint::CacheRules& rules);

  /// The most memory that they take for a text of `length`.
  static std::int64_t bytes_for(const checkpoint::CacheRules& rules, std::int64_t length);

  /// Starts a step of `count` tokens, the last `guesses` of which may be taken back. A copy at
  /// length `fork` outlasts later ones.
  graph::TextRows begin_step(std::int64_t count, std::int64_t wanted, std::int64_t guesses,
                             std::int64_t fork);
  void end_step(std::int64_t count);

  std::int64_t kept_of(std::int64_t length) const override;
  void truncate(std::int64_t length) override;
  bool can_guess() const override { return true; }
  std::unique_ptr<Caches> share() const override { return std::make_unique<BlockCaches>(*this); }

 private:
  static constexpr std::int64_t no_guess = std::numeric_limits<std::int64_t>::max();

  /// The first key of layer `slot` that a step after `length` tokens reads.
  std::int64_t first_needed(std::size_t slot, std::int64_t length) const;

  const checkpoint::CacheRules& rules_;
  graph::TextState state_;
  bool is_in_step_ = false;
  /// The copies from this length on last only until the next `truncate`.
  std::int64_t first_guess_ = no_guess;
};

}  // namespace anybf16::generate
