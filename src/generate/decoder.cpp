#include <algorithm>
#include <atomic>
#include <mutex>
#include <thread>

#include "anybf16/generate.hpp"
#include "core/check.hpp"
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
  explicit State(InferenceSession model)
      : session(std::move(model)),
        backend(&ops::backend_named(session.device().name)),
        longest_step(generate::longest_step(session)),
        logits_position(generate::output_position(session, "logits")),
        caches(session) {
    const Token token = 0;
    generate::step_inputs(session, {{&token, 1}, 0, 1});  // Fails now rather than at first use.
  }

  /// Returns the logits of the last `rows` tokens, where they lie.
  Tensor step(std::span<const Token> tokens, std::int64_t rows) {
    const ContextScope scope({.backend = backend, .threads = session.threads()});
    const Tensor logits =
        caches.run(session, generate::step_inputs(session, {tokens, cached, rows}),
                   std::ssize(tokens))[logits_position];
    cached += std::ssize(tokens);
    require(logits.rank() == 3 && logits.shape(1) >= rows,
            "\"logits\" is {}, but must be [1, {} or more, vocabulary]", logits, rows);
    return logits.at(0, 0).slice(0, logits.shape(1) - rows, rows);
  }

  /// Takes the unread tokens, and returns the logits of the last `rows`.
  Tensor read(std::int64_t rows) {
    const ContextScope on_the_cpu({.threads = 1});
    const std::vector<Token> tokens = std::exchange(unread, {});
    const std::int64_t total = std::ssize(tokens);
    Tensor result;
    for (std::int64_t start = 0; start < total; start += longest_step) {
      const std::int64_t end = std::min(total, start + longest_step);
      const std::int64_t wanted = end - std::max(start, total - rows);
      const Tensor part =
          step({tokens.begin() + start, tokens.begin() + end}, std::max<std::int64_t>(wanted, 1));
      if (wanted <= 0) continue;
      if (!result) result = Tensor::empty(part.dtype(), {rows, part.shape(1)});
      ops::copy_into(part, result.slice(0, rows - (total - end) - wanted, wanted));
    }
    return result;
  }

  /// `read`, after which the caches are whole or empty.
  Tensor read_or_forget(std::int64_t rows) {
    try {
      return read(rows);
    } catch (...) {
      clear();
      throw;
    }
  }

  void append(std::span<const Token> tokens) {
    require(!tokens.empty(), "there are no tokens to feed");
    // Gather would count these from the end of the vocabulary.
    for (const Token token : tokens) require(token >= 0, "token {} is negative", token);
    unread.insert(unread.end(), tokens.begin(), tokens.end());
  }

  void clear() {
    caches.clear();
    cached = 0;
    unread.clear();
  }

  InferenceSession session;
  const Backend* backend;
  std::int64_t longest_step;
  std::size_t logits_position;
  generate::Caches caches;
  std::int64_t cached = 0;
  /// The end of the text, which the model reads only once some logits are wanted.
  std::vector<Token> unread;
  CheckedMutex mutex;
};

Decoder::Decoder(InferenceSession session) : state_(std::make_unique<State>(std::move(session))) {}
Decoder::Decoder(Decoder&&) noexcept = default;
Decoder& Decoder::operator=(Decoder&&) noexcept = default;
Decoder::~Decoder() = default;

Tensor Decoder::feed(std::span<const Token> tokens, Logits wanted) {
  const std::scoped_lock lock(state_->mutex);
  state_->append(tokens);
  return state_->read_or_forget(wanted == Logits::all ? std::ssize(tokens) : 1);
}

std::vector<Token> Decoder::generate(std::span<const Token> prompt, const GenerateOptions& options,
                                     const TokenCallback& on_token) {
  require(options.max_tokens >= 1, "max_tokens must be at least 1, not {}", options.max_tokens);
  generate::Sampler sampler(options);
  std::unique_lock lock(state_->mutex);
  state_->append(prompt);
  std::vector<Token> tokens;
  // Nothing is unread only if the callback has fed or reset this decoder.
  while (std::ssize(tokens) < options.max_tokens && !state_->unread.empty()) {
    const Token token = sampler.choose(state_->read_or_forget(1));
    if (std::ranges::count(options.stop_tokens, token) > 0) break;
    tokens.push_back(token);
    state_->unread.push_back(token);
    lock.unlock();
    if (on_token && !on_token(token)) break;
    lock.lock();
  }
  return tokens;
}

std::int64_t Decoder::length() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->cached + std::ssize(state_->unread);
}

void Decoder::reset() {
  const std::scoped_lock lock(state_->mutex);
  state_->clear();
}

}  // namespace anybf16
