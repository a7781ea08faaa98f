#include <algorithm>
#include <atomic>
#include <limits>
#include <mutex>
#include <thread>

#include "anybf16/generate.hpp"
#include "base/check.hpp"
#include "core/context.hpp"
#include "generate/caches.hpp"
#include "generate/sampler.hpp"
#include "generate/step_inputs.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"

namespace anybf16 {

namespace {

/// An interrupt's handler runs on the thread that it interrupts, which may hold the lock.
class CheckedMutex {
 public:
  void lock() {
    require(holder_ != std::this_thread::get_id(),
            "the decoder is in the middle of a step on this thread");
    mutex_.lock();
    holder_ = std::this_thread::get_id();
  }

  void unlock() {
    holder_ = std::thread::id();
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

}  // namespace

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
    generate::step_inputs(session, {{&token, 1}, 0, 1});  // Fails now rather than at first use.
  }

  /// Returns the logits of the last `rows` tokens, where they lie.
  Tensor step(std::span<const Token> tokens, std::int64_t rows) {
    const ContextScope scope({.backend = backend, .threads = session.threads()});
    const Tensor logits =
        caches.run(session, generate::step_inputs(session, {tokens, caches.length(), rows}),
                   std::ssize(tokens))[logits_position];
    require(logits.rank() == 3 && logits.shape(1) >= rows,
            "\"logits\" is {}, but must be [1, {} or more, vocabulary]", logits, rows);
    return logits.at(0, 0).slice(0, logits.shape(1) - rows, rows);
  }

  /// Runs the model on the tokens that the caches lack, and returns the logits of the last `rows`.
  Tensor read(std::int64_t rows) {
    const ContextScope on_the_cpu({.threads = 1});
    const std::int64_t total = std::ssize(text);
    Tensor result;
    try {
      for (std::int64_t start = caches.length(); start < total; start += longest_step) {
        const std::int64_t end = std::min(total, start + longest_step);
        const std::int64_t wanted = end - std::max(start, total - rows);
        const Tensor part =
            step({text.begin() + start, text.begin() + end}, std::max<std::int64_t>(wanted, 1));
        if (wanted <= 0) continue;
        if (!result) result = Tensor::empty(part.dtype(), {rows, part.shape(1)});
        ops::copy_into(part, result.slice(0, rows - (total - end) - wanted, wanted));
      }
    } catch (...) {
      caches.truncate(caches.length());  // Drops what the unfinished step wrote.
      throw;
    }
    return result;
  }

  void append(std::span<const Token> tokens) {
    require(!tokens.empty(), "there are no tokens to feed");
    // Gather would count these from the end of the vocabulary.
    for (const Token token : tokens) require(token >= 0, "token {} is negative", token);
    require(std::ssize(tokens) <= context_length - std::ssize(text),
            "a text of {} tokens does not fit the model's context length of {}",
            text.size() + tokens.size(), context_length);
    text.insert(text.end(), tokens.begin(), tokens.end());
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
  CheckedMutex mutex;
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
  generate::Sampler sampler(options);
  return state_->transact([&](auto& lock) {
    state_->append(prompt);
    std::vector<Token>& text = state_->text;
    std::vector<Token> tokens;
    while (std::ssize(tokens) < options.max_tokens && std::ssize(text) < state_->context_length) {
      if (state_->caches.length() == std::ssize(text)) break;  // The callback fed or reset it.
      const Token token = sampler.choose(state_->read(1), text);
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

std::int64_t Decoder::length() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ssize(state_->text);
}

void Decoder::reset() {
  const std::scoped_lock lock(state_->mutex);
  state_->set_text({});
}

}  // namespace anybf16
