#include "generate/kept_texts.hpp"

#include <algorithm>
#include <utility>

namespace anybf16::generate {
namespace {

/// Fewer tokens are quicker to read again than to wait a step for.
constexpr std::int64_t worth_waiting_for = 32;

}  // namespace

void KeptTexts::add(Text text) {
  if (text.read() == 0 || !model_.ignores_cuts()) return;
  std::erase_if(texts_, [&](const Text& other) {
    return text.caches->kept_of(text.shared_with(other.tokens)) >= other.read();
  });
  texts_.push_front(std::move(text));
  if (std::ssize(texts_) > most_) texts_.pop_back();
}

std::int64_t KeptTexts::fit(std::int64_t room) {
  std::int64_t used = 0;
  auto text = texts_.begin();
  for (; text != texts_.end() && used + model_.bytes_for(text->read()) <= room; ++text)
    used += model_.bytes_for(text->read());
  texts_.erase(text, texts_.end());
  return used;
}

bool KeptTexts::start(Text& text, std::int64_t most, std::span<const Text* const> running) {
  const Text* best = nullptr;
  std::int64_t reused = 0;
  std::int64_t awaited = 0;
  std::int64_t fork = 0;
  const auto consider = [&](const Text& other) {
    const std::int64_t shared = std::min(most, other.shared_with(text.tokens));
    if (const std::int64_t kept = other.caches->kept_of(shared); kept > reused) {
      best = &other;
      reused = kept;
    }
    fork = std::max(fork, shared);
    return shared;
  };
  for (const Text& other : texts_) consider(other);
  for (const Text* other : running) {
    if (!other->caches || !model_.takes_batches()) continue;
    if (const std::int64_t shared = consider(*other); shared > other->read())
      awaited = std::max(awaited, shared);
  }
  if (awaited >= reused + worth_waiting_for) return false;
  text.fork = fork >= reused + worth_waiting_for ? fork : reused;
  if (best == nullptr) return true;

  text.serves_up_to = best->serves_up_to;
  const auto kept = std::ranges::find(texts_, best, [](const Text& other) { return &other; });
  // A text that goes on from a kept one takes its place, and so has no block to copy.
  if (kept == texts_.end() || reused < best->read()) text.caches = best->caches->share();
  if (!text.caches) {
    text.caches = std::move(kept->caches);
    texts_.erase(kept);
  } else if (kept != texts_.end() && 2 * reused > best->read()) {
    texts_.splice(texts_.begin(), texts_, kept);
  }
  text.caches->truncate(reused);
  return true;
}

}  // namespace anybf16::generate
