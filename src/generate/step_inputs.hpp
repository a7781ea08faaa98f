// The inputs of a language model other than its caches.
#pragma once

#include "anybf16/generate.hpp"

namespace anybf16::generate {

struct Step {
  std::span<const Token> tokens;
  std::int64_t past;         ///< How many tokens came before.
  std::int64_t logit_count;  ///< How many of the last tokens need logits.
  std::int64_t text_length;  ///< What the rotary factors are chosen for.
};

/// Throws if the model has an input whose meaning is not known.
Feeds step_inputs(const InferenceSession& session, const Step& step);

/// The most tokens that one step should take.
std::int64_t longest_step(const InferenceSession& session);

}  // namespace anybf16::generate
