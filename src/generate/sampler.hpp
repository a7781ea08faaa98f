// Choosing a token from logits.
#pragma once

#include <random>

#include "anybf16/generate.hpp"

namespace anybf16::generate {

class Sampler {
 public:
  explicit Sampler(const GenerateOptions& options);

  /// The token that follows `text`. `logits` is one row in main memory. Uses only this thread.
  Token choose(const Tensor& logits, std::span<const Token> text);

 private:
  /// Applies the repetition penalty and the suppressed tokens.
  void adjust(std::span<float> logits, std::span<const Token> text) const;

  GenerateOptions options_;
  std::mt19937_64 random_;
};

}  // namespace anybf16::generate
