// The decoding loop of causal language models.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "anybf16/session.hpp"

namespace anybf16 {

#pragma GCC visibility push(default)

using Token = std::int64_t;

/// What an ONNX file may leave unsaid about a language model.
struct DecoderOptions {
  /// The most tokens that the text may have.
  std::optional<std::int64_t> context_length = {};
  /// The last extent of the keys and values, if the model leaves it free.
  std::optional<std::int64_t> head_size = {};
};

struct GenerateOptions {
  std::int64_t max_tokens = 256;
  /// Any of these ends the text, and is not part of it.
  std::vector<Token> stop_tokens = {};
  /// Zero always takes the likeliest token.
  double temperature = 0;
  /// Draws from the fewest likeliest tokens whose probabilities add up to this.
  double top_p = 1;
  /// The same seed and logits give the same tokens on every machine.
  std::uint64_t seed = 0;
  /// Divides the logit of each token that is in the text, or multiplies it if it is negative.
  double repetition_penalty = 1;
  /// These are never chosen.
  std::vector<Token> suppress_tokens = {};
  /// Draws from this many of the likeliest tokens, and any that tie with them. Zero for all.
  std::int64_t top_k = 0;
  /// Draws no token whose probability is under this fraction of the likeliest one's.
  double min_p = 0;
  /// Is taken from the logit of each token that has been chosen before.
  double presence_penalty = 0;
  /// The same, for each time that it has been chosen.
  double frequency_penalty = 0;
  /// If set, a Choice has its log-probability, and this many alternatives.
  std::optional<std::int64_t> logprobs = {};
};

/// Log-probabilities are the model's own, before penalties and temperature.
struct Choice {
  Token token;
  float logprob = 0;
  /// The likeliest tokens, the best first, with their log-probabilities.
  std::vector<std::pair<Token, float>> alternatives = {};
};

/// Chooses the tokens of one answer.
class Sampler {
 public:
  /// Throws if an option is out of range. `max_tokens` and `stop_tokens` are left to the caller.
  explicit Sampler(GenerateOptions options);

  /// What follows `text`. `logits` is one row in main memory. Uses only this thread.
  /// If given, `allowed` has a bit for each token that may be chosen, the first in the lowest.
  Choice choose(const Tensor& logits, std::span<const Token> text,
                std::span<const std::uint32_t> allowed = {});

  /// Goes on as if it had chosen `token`.
  void skip(Token token);

  /// `token` with the log-probabilities that a choice would have. It changes nothing.
  Choice score(const Tensor& logits, Token token) const;

  const GenerateOptions& options() const { return options_; }

 private:
  /// Applies the penalties and the suppressed tokens.
  void adjust(std::span<float> logits, std::span<const Token> text) const;
  Token draw(const Tensor& row);

  GenerateOptions options_;
  std::mt19937_64 random_;
  std::map<Token, std::int64_t> times_chosen_;
};

/// Is given each token as soon as it is chosen, and returns whether to go on.
using TokenCallback = std::function<bool(Token)>;

/// One text that a model is reading or writing. Its caches stay on the session's device, and grow
/// in place. Any number of decoders may share a session. A call that throws leaves the text as it
/// was before the call.
class Decoder {
 public:
  enum class Logits { last, all };

  /// Throws if the model has an input that is not a known one of language models.
  explicit Decoder(InferenceSession session, const DecoderOptions& options = {});
  Decoder(Decoder&&) noexcept;
  Decoder& operator=(Decoder&&) noexcept;
  ~Decoder();

  /// Appends `tokens` to the text. Returns [1 or tokens, vocabulary] in main memory.
  Tensor feed(std::span<const Token> tokens, Logits wanted = Logits::last);

  /// Feeds `prompt`, and returns the tokens that follow it. They all become part of the text.
  /// Stops when the text reaches the context length, if not before.
  std::vector<Token> generate(std::span<const Token> prompt, const GenerateOptions& options = {},
                              const TokenCallback& on_token = {});

  /// Chooses the token that follows the text, and appends it.
  Choice next(Sampler& sampler);

  /// Replaces the text. The caches keep what they can of the start that the two share.
  void set_text(std::span<const Token> tokens);

  /// Keeps only the first `length` tokens of the text.
  void rewind(std::int64_t length);

  /// The number of tokens in the text.
  std::int64_t length() const;

  /// Forgets the text.
  void reset();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

#pragma GCC visibility pop

}  // namespace anybf16
