// Choosing a token from logits.
#pragma once

#include <random>

#include "anybf16/generate.hpp"

namespace anybf16::generate {

class Sampler {
 public:
  explicit Sampler(const GenerateOptions& options);

  /// `logits` is one row in main memory.
  Token choose(const Tensor& logits);

 private:
  double temperature_;
  double top_p_;
  std::mt19937_64 random_;
};

}  // namespace anybf16::generate
