// Many texts of one language model at once.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "anybf16/generate.hpp"

namespace anybf16 {

namespace generate {
struct Job;
class SharedBatcher;
}  // namespace generate

#pragma GCC visibility push(default)

/// Whether a step also checks guesses of the next tokens. That changes no token.
enum class Speculation : std::uint8_t {
  off,
  adaptive,  ///< Where it is expected to save time.
  always,    ///< Even where it loses time, which is for tests.
};

struct SchedulerOptions {
  DecoderOptions model = {};
  Speculation speculation = Speculation::adaptive;
  /// The most texts that run at once. Others wait their turn.
  std::int64_t max_texts = 32;
  /// The most finished texts whose caches are kept, for later ones that start as they do.
  std::int64_t kept_texts = 4;
  /// The bytes that all caches may take. It also bounds the context length. If it is not given,
  /// they stay within a quarter of the memory limit, unless one text alone needs more.
  std::optional<std::int64_t> cache_memory = {};
};

/// Sets the bit of each token that may follow `answer`. See `Sampler::choose`.
using Constraint =
    std::function<void(std::span<const Token> answer, std::span<std::uint32_t> allowed)>;

struct Request {
  std::vector<Token> prompt;
  GenerateOptions options = {};
  /// If set, a Choice for each token of the prompt but the first comes before the answer. That
  /// needs `options.logprobs`, and allows a `max_tokens` of zero.
  bool scores_prompt = false;
  /// If set, is called once before each choice, on whichever thread runs the step.
  Constraint constraint = {};
};

enum class Finish : std::uint8_t { stop, length, cancelled, error };

/// The answer to one request, as it comes. Destroying it cancels the request.
class Generation {
 public:
  Generation(Generation&&) noexcept = default;
  Generation& operator=(Generation other) noexcept;
  ~Generation();

  /// The next token, or nothing at the end. Runs steps until there is one, or waits for the thread
  /// that is running them. Throws the error that ended the answer, if one did.
  std::optional<Choice> next();

  /// Whether `next` would return at once.
  bool is_ready() const;

  /// Why no more tokens will be made, once that is so. Some may still be unread.
  std::optional<Finish> finish() const;

  /// Any thread may call this. It never waits for a step.
  void cancel();

 private:
  friend class Scheduler;
  Generation(std::shared_ptr<generate::SharedBatcher> batcher, std::shared_ptr<generate::Job> job);

  std::shared_ptr<generate::SharedBatcher> batcher_;
  std::shared_ptr<generate::Job> job_;
};

/// As of the last step.
struct SchedulerCounts {
  std::int64_t running = 0;
  std::int64_t waiting = 0;
  std::int64_t cache_bytes = 0;  ///< At most: what texts share counts for each.
  bool has_draft = false;

  // Since the start.
  std::int64_t steps = 0;
  std::int64_t prompt_tokens = 0;
  std::int64_t reused_tokens = 0;  ///< Of those, the ones that another text had read.
  std::int64_t generated_tokens = 0;
  std::int64_t guessed_tokens = 0;
  std::int64_t right_guesses = 0;
};

/// Texts join and leave between steps, and each gets the tokens and log-probabilities that it would
/// get alone. It has no thread: a caller that needs a token runs the step for all. Copies share it,
/// and any number of threads may use it at once.
class Scheduler {
 public:
  /// Throws if the model has an input that is not a known one of language models.
  explicit Scheduler(const InferenceSession& session, const SchedulerOptions& options = {});

  /// Throws if an option is out of range, or the prompt is empty or too long.
  Generation start(Request request);

  /// Runs one step, or waits for the one that another thread is running. Returns false if there
  /// was nothing to do.
  bool step();

  /// Makes the 4-bit copy for speculation now, and not after the first long answer. Does nothing
  /// if that would not pay or not fit.
  void make_draft();

  /// The most tokens that a text may have, if there is a limit.
  std::optional<std::int64_t> context_length() const;

  SchedulerCounts counts() const;

 private:
  std::shared_ptr<generate::SharedBatcher> batcher_;
};

#pragma GCC visibility pop

}  // namespace anybf16
