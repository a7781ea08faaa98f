#include <algorithm>
#include <limits>
#include <mutex>
#include <utility>

#include "anybf16/generate.hpp"
#include "base/check.hpp"
#include "core/context.hpp"
#include "generate/caches.hpp"
#include "generate/checked_mutex.hpp"
#include "generate/step_inputs.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"
#include "session/internals.hpp"

namespace anybf16 {

struct Decoder::State {
  State(InferenceSession model, const DecoderOptions& options)
      : session(std::move(model)),
        backend(&ops::backend_named(session.device().name)),
        context_length(options.context_length.value_or(std::numeric_limits<std::int64_t>::max())),
        longest_step(generate::longest_step(session)),
        logits_position(generate::output_position(session, "logits")),
        caches(session, options.head_size) {
    require(context_length >= 1, "the context length must be at least 1, not {}", context_length);
    const Token token = 0;
    generate::step_inputs(session, {{&token, 1}, 0, 1, 1});  // Fails now rather than at first use.
  }

  /// Returns the logits of the last `rows` tokens, where they lie.
  Tensor step(std::span<const Token> tokens, std::int64_t rows, std::int64_t text_length) {
    const ContextScope scope({.backend = backend, .threads = session.threads()});
    const Tensor logits = caches.run(
        session, generate::step_inputs(session, {tokens, caches.length(), rows, text_length}),
        std::ssize(tokens))[logits_position];
    require(logits.rank() == 3 && logits.shape(1) >= rows,
            "\"logits\" is {}, but must be [1, {} or more, vocabulary]", logits, rows);
    return logits.at(0, 0).slice(0, logits.shape(1) - rows, rows);
  }

  /// Runs the model on the tokens that the caches lack, and returns the logits of the last `rows`.
  /// Each row is that of the text up to its token, so where the rotary factors change with the
  /// length, the text is read again.
  Tensor read(std::int64_t rows) {
    const ContextScope on_the_cpu({.threads = 1});
    const checkpoint::RotaryChange& change = SessionInternals::cache_rules(session).rotary_change;
    const std::int64_t first = std::ssize(text) - rows;
    Tensor result;
    try {
      for (std::int64_t next = first; next < std::ssize(text);) {
        const std::int64_t longest = change.last_length_like(next + 1);
        if (std::exchange(caches_serve_up_to, longest) != longest) caches.truncate(0);
        if (caches.length() > next) caches.truncate(next);
        const std::int64_t start = caches.length();
        const std::int64_t end = std::min({std::ssize(text), longest, start + longest_step});
        const std::int64_t wanted = end - next;
        const Tensor part = step({text.begin() + start, text.begin() + end},
                                 std::max<std::int64_t>(wanted, 1), next + 1);
        if (wanted <= 0) continue;
        if (!result) result = Tensor::empty(part.dtype(), {rows, part.shape(1)});
        ops::copy_into(part, result.slice(0, next - first, wanted));
        next = end;
      }
    } catch (...) {
      caches.truncate(caches.length());  // Drops what the unfinished step wrote.
      throw;
    }
    return result;
  }

  void append(std::span<const Token> tokens) {
    require(!tokens.empty(), "there are no tokens to feed");
    check(tokens, text.size() + tokens.size());
    text.insert(text.end(), tokens.begin(), tokens.end());
  }

  /// Throws unless these may be the tokens of a text of `length`.
  void check(std::span<const Token> tokens, std::size_t length) const {
    // Gather would count these from the end of the vocabulary.
    for (const Token token : tokens) require(token >= 0, "token {} is negative", token);
    require(std::cmp_less_equal(length, context_length),
            "a text of {} tokens does not fit the model's context length of {}", length,
            context_length);
  }

  /// Replaces the text. The caches keep what they can of the start that it shares with `other`.
  void set_text(std::vector<Token> other) {
    const std::int64_t shared = std::ranges::mismatch(text, other).in1 - text.begin();
    if (shared < caches.length()) caches.truncate(shared);
    text = std::move(other);
  }

  /// Calls `work` with the mutex locked, and puts the text back if it throws. `work` is given the
  /// lock, which it may release for a while.
  template <class Work>
  auto transact(const Work& work) {
    std::unique_lock lock(mutex);
    std::vector<Token> before = text;
    try {
      return work(lock);
    } catch (...) {
      if (!lock.owns_lock()) lock.lock();
      set_text(std::move(before));
      throw;
    }
  }

  InferenceSession session;
  const Backend* backend;
  std::int64_t context_length;
  std::int64_t longest_step;
  std::size_t logits_position;
  std::vector<Token> text;
  /// Of a start of the text. The model reads the rest only once some logits are wanted.
  generate::Caches caches;
  /// The longest text that has the rotary factors with which the caches were filled.
  std::int64_t caches_serve_up_to = 0;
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
    std::vector<Token>& text = state_->text;
    std::vector<Token> tokens;
    while (std::ssize(tokens) < options.max_tokens && std::ssize(text) < state_->context_length) {
      if (state_->caches.length() == std::ssize(text)) break;  // The callback fed or reset it.
      const Token token = sampler.choose(state_->read(1), text).token;
      if (std::ranges::count(options.stop_tokens, token) > 0) break;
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
    require(!state_->text.empty(), "there is no text to continue");
    Choice choice = sampler.choose(state_->read(1), state_->text);
    state_->append({&choice.token, 1});
    return choice;
  });
}

void Decoder::set_text(std::span<const Token> tokens) {
  const std::scoped_lock lock(state_->mutex);
  state_->check(tokens, tokens.size());
  state_->set_text({tokens.begin(), tokens.end()});
}

std::int64_t Decoder::length() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ssize(state_->text);
}

void Decoder::reset() {
  const std::scoped_lock lock(state_->mutex);
  state_->set_text({});
}

}  // namespace anybf16
