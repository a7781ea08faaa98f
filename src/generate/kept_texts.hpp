#pragma once

#include <cstdint>
#include <list>
#include <span>

#include "generate/model.hpp"

namespace anybf16::generate {

/// Finished texts, whose caches may serve a later one that starts as they do.
class KeptTexts {
 public:
  /// `model` must outlive it.
  KeptTexts(const Model& model, std::int64_t most) : model_(model), most_(most) {}

  void add(Text text);

  /// Forgets the least recently used, until the rest take at most `room`. Returns what they take.
  std::int64_t fit(std::int64_t room);

  /// Gives `text` the caches of the longest start that it has in common with a kept or a `running`
  /// text, of at most `most` tokens. Returns false, and does nothing, if it would gain by waiting
  /// for a running one to be read further.
  bool start(Text& text, std::int64_t most, std::span<const Text* const> running);

 private:
  const Model& model_;
  std::int64_t most_;
  std::list<Text> texts_;  // The most recently used first.
};

}  // namespace anybf16::generate
