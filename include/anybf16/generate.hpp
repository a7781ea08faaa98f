// The decoding loop of causal language models.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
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
