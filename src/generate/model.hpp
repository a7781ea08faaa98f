// Steps of a language model, on one text or several.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "anybf16/generate.hpp"
#include "generate/caches.hpp"
#include "generate/checkpoint_steps.hpp"
#include "generate/fed_caches.hpp"

namespace anybf16::generate {

struct Text {
  std::vector<Token> tokens;
  /// Of a start of the tokens, or null. The model reads the rest only once some logits are wanted.
  std::unique_ptr<Caches> caches = {};
  /// The longest text that has the rotary factors with which the caches were filled.
  std::int64_t serves_up_to = 0;
  /// Where it parts from another text, and so where the next one may. Zero for nowhere.
  std::int64_t fork = 0;

  std::int64_t size() const { return std::ssize(tokens); }
  std::int64_t read() const { return caches ? caches->length() : 0; }

  /// How many tokens at its start are those of `other`.
  std::int64_t shared_with(std::span<const Token> other) const;
};

/// The tokens of a text that one step reads: from where its caches end, up to `end`.
struct Piece {
  Text* text;
  std::int64_t end;
  std::int64_t wanted;       ///< How many of its last rows of logits. It may be zero.
  std::int64_t text_length;  ///< What the rotary factors are chosen for.
  std::int64_t guesses = 0;  ///< How many of its last tokens may be taken back.

  std::int64_t count() const { return end - text->read(); }
};

class Model {
 public:
  /// Throws if the session has an input that is not a known one of language models.
  Model(InferenceSession session, const DecoderOptions& options);

  const InferenceSession& session() const { return session_; }
  std::int64_t context_length() const { return context_length_; }
  std::int64_t longest_step() const { return longest_step_; }

  /// Whether a step may have several texts, as that of a checkpoint may.
  bool takes_batches() const { return !empty_caches_; }

  /// Whether logits are sure not to depend on how the text was cut into steps. An export may round
  /// its recurrent state between steps, or have another formula for long ones.
  bool ignores_cuts() const { return takes_batches() || !empty_caches_->has_recurrent_state(); }

  /// The most memory that the caches of a text of `length` take.
  std::int64_t bytes_for(std::int64_t length) const;

  /// Throws unless these may be some of the tokens of a text of `length`.
  void check(std::span<const Token> tokens, std::int64_t length) const;

  /// The next step, of at most `most` tokens, towards the logits of the tokens from `first` on.
  /// Each row is that of the text up to its token, so where the rotary factors change with the
  /// length, the text is read again.
  Piece next_piece(Text& text, std::int64_t first, std::int64_t most) const;

  /// Runs a step on `session`, which is the model's or its draft. The texts have the same
  /// `serves_up_to`. Returns the wanted rows of each piece in turn, in main memory.
  std::vector<Tensor> step(const InferenceSession& session, std::span<const Piece> pieces) const;

 private:
  Tensor run_checkpoint(const InferenceSession& session, std::span<const Piece> pieces) const;
  Tensor run_export(const Piece& piece) const;

  InferenceSession session_;
  const Backend* backend_;
  std::int64_t context_length_;
  std::int64_t longest_step_;
  std::size_t logits_position_;
  std::optional<FedCaches> empty_caches_;   ///< Of an export.
  std::unique_ptr<DeviceSteps> on_device_;  ///< Of a checkpoint that is not on the CPU.
};

}  // namespace anybf16::generate
