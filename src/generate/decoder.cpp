#include <algorithm>
#include <mutex>
#include <utility>

#include "anybf16/generate.hpp"
#include "base/check.hpp"
#include "core/context.hpp"
#include "generate/checked_mutex.hpp"
#include "generate/model.hpp"
#include "ops/movement.hpp"

namespace anybf16 {

struct Decoder::State {
  State(InferenceSession session, const DecoderOptions& options)
      : model(std::move(session), options) {}

  /// Runs the model on the tokens that the caches lack, and returns the logits of the last `rows`.
  Tensor read(std::int64_t rows) {
    const ContextScope on_the_cpu({.threads = 1});
    Tensor result;
    for (std::int64_t done = 0; done < rows;) {
      const generate::Piece piece =
          model.next_piece(text, text.size() - rows + done, model.longest_step());
      const Tensor part = model.step(model.session(), {&piece, 1})[0];
      if (piece.wanted == 0) continue;
      if (!result) result = Tensor::empty(part.dtype(), {rows, part.shape(1)});
      ops::copy_into(part, result.slice(0, done, piece.wanted));
      done += piece.wanted;
    }
    return result;
  }

  void append(std::span<const Token> tokens) {
    require(!tokens.empty(), "there are no tokens to feed");
    model.check(tokens, text.size() + std::ssize(tokens));
    text.tokens.append_range(tokens);
  }

  /// Replaces the text. The caches keep what they can of the start that it shares with `other`.
  void set_text(std::span<const Token> other) {
    if (text.caches) text.caches->truncate(text.shared_with(other));
    text.tokens = std::vector(other.begin(), other.end());
  }

  /// Calls `work` with the mutex locked, and puts the text back if it throws. `work` is given the
  /// lock, which it may release for a while.
  template <class Work>
  auto transact(const Work& work) {
    std::unique_lock lock(mutex);
    const std::vector<Token> before = text.tokens;
    try {
      return work(lock);
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      set_text(before);
      throw;
    }
  }

  const generate::Model model;
  generate::Text text;
  generate::CheckedMutex mutex;
};

Decoder::Decoder(InferenceSession session, const DecoderOptions& options)
    : state_(std::make_unique<State>(std::move(session), options)) {}
Decoder::Decoder(Decoder&&) noexcept = default;
Decoder& Decoder::operator=(Decoder&&) noexcept = default;
Decoder::~Decoder() = default;

Tensor Decoder::feed(std::span<const Token> tokens, Logits wanted) {
  return state_->transact([&](auto& /*lock*/) {
    state_->append(tokens);
    return state_->read(wanted == Logits::all ? std::ssize(tokens) : 1);
  });
}

std::vector<Token> Decoder::generate(std::span<const Token> prompt, const GenerateOptions& options,
                                     const TokenCallback& on_token) {
  require(options.max_tokens >= 1, "max_tokens must be at least 1, not {}", options.max_tokens);
  Sampler sampler(options);
  return state_->transact([&](auto& lock) {
    state_->append(prompt);
    std::vector<Token>& text = state_->text.tokens;
    std::vector<Token> tokens;
    while (std::ssize(tokens) < options.max_tokens &&
           std::ssize(text) < state_->model.context_length()) {
      if (state_->text.read() == std::ssize(text)) break;  // The callback fed or reset it.
      const Token token = sampler.choose(state_->read(1), text).token;
      if (std::ranges::contains(options.stop_tokens, token)) break;
      tokens.push_back(token);
      text.push_back(token);
      lock.unlock();
      if (on_token && !on_token(token)) break;
      lock.lock();
    }
    return tokens;
  });
}

Choice Decoder::next(Sampler& sampler) {
  return state_->transact([&](auto& /*lock*/) {
    require(!state_->text.tokens.empty(), "there is no text to continue");
    Choice choice = sampler.choose(state_->read(1), state_->text.tokens);
    state_->append({&choice.token, 1});
    return choice;
  });
}

void Decoder::set_text(std::span<const Token> tokens) {
  const std::scoped_lock lock(state_->mutex);
  state_->model.check(tokens, std::ssize(tokens));
  state_->set_text(tokens);
}

void Decoder::rewind(std::int64_t length) {
  const std::scoped_lock lock(state_->mutex);
  require(length >= 0 && length <= state_->text.size(), "cannot rewind a text of {} tokens to {}",
          state_->text.size(), length);
  state_->set_text(std::span(state_->text.tokens).first(length));
}

std::int64_t Decoder::length() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->text.size();
}

void Decoder::reset() {
  const std::scoped_lock lock(state_->mutex);
  state_->set_text({});
}

}  // namespace anybf16
