#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "anybf16/array.hpp"
#include "anybf16/generate.hpp"
#include "base/check.hpp"
#include "base/float_environment.hpp"
#include "core/context.hpp"
#include "ops/host.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"

namespace anybf16 {
namespace {

/// Of a contiguous f32 tensor.
std::span<float> elements(const Tensor& x) {
  return {x.data<float>(), static_cast<std::size_t>(x.size())};
}

/// The fewest likeliest tokens that have `top_p` of the probability.
std::vector<Token> nucleus(std::span<const float> probabilities, double top_p) {
  // Tokens below this cannot add up to what is left out, so they need not be sorted.
  const double floor = (1 - top_p) / static_cast<double>(2 * probabilities.size());
  std::vector<Token> tokens;
  for (Token token = 0; token < std::ssize(probabilities); ++token) {
    if (probabilities[token] > floor) tokens.push_back(token);
  }
  if (top_p == 1) return tokens;
  std::ranges::stable_sort(tokens, std::greater(), [&](Token t) { return probabilities[t]; });
  std::size_t count = 0;
  for (double mass = 0; count < tokens.size() && mass < top_p; ++count) {
    mass += probabilities[tokens[count]];
  }
  tokens.resize(count);
  return tokens;
}

/// The `count` tokens with the greatest logits, the best first.
std::vector<Token> best_tokens(const Tensor& logits, std::int64_t count) {
  if (count == 0) return {};
  return ops::to_ints(ops::top_k(logits, 0, std::min(count, logits.size()), true));
}

/// Of the model's own row of f32 logits.
Choice with_logprobs(Token token, const Tensor& logits, std::int64_t alternatives) {
  const Tensor row = ops::softmax(logits, 0, ops::SoftmaxForm::log);
  const std::span<const float> logprobs = elements(row);
  Choice choice{token, logprobs[token]};
  for (const Token other : best_tokens(logits, alternatives))
    choice.alternatives.emplace_back(other, logprobs[other]);
  return choice;
}

void keep_allowed(std::span<float> logits, std::span<const std::uint32_t> allowed) {
  for (std::size_t token = 0; token < logits.size(); ++token) {
    if (token / 32 >= allowed.size() || (allowed[token / 32] >> token % 32 & 1) == 0)
      logits[token] = -std::numeric_limits<float>::infinity();
  }
}

}  // namespace

Sampler::Sampler(GenerateOptions given) : options_(std::move(given)), random_(options_.seed) {
  const GenerateOptions& options = options_;
  using Limits = std::numeric_limits<float>;
  require(options.temperature >= 0 && options.temperature <= Limits::max(),
          "the temperature must be finite and at least 0, not {}", options.temperature);
  require(options.top_p > 0 && options.top_p <= 1, "top_p must be above 0 and at most 1, not {}",
          options.top_p);
  require(
      options.repetition_penalty >= Limits::min() && options.repetition_penalty <= Limits::max(),
      "the repetition penalty must be finite and above 0, not {}", options.repetition_penalty);
  require(options.top_k >= 0, "top_k must be at least 0, not {}", options.top_k);
  require(options.min_p >= 0 && options.min_p <= 1, "min_p must be from 0 to 1, not {}",
          options.min_p);
  for (const double penalty : {options.presence_penalty, options.frequency_penalty})
    require(std::abs(penalty) <= Limits::max(), "a penalty must be finite, not {}", penalty);
  require(options.logprobs.value_or(0) >= 0, "logprobs must be at least 0, not {}",
          options.logprobs.value_or(0));
  for (const Token token : options.suppress_tokens) {
    require(token >= 0, "suppressed token {} is negative", token);
  }
}

// A model may have embeddings for more tokens than it has logits, so those past them are skipped.
void Sampler::adjust(std::span<float> logits, std::span<const Token> text) const {
  if (const auto penalty = static_cast<float>(options_.repetition_penalty); penalty != 1) {
    std::vector<bool> penalised(logits.size());  // Once, however often a token occurs.
    for (const Token token : text) {
      if (token >= std::ssize(logits) || penalised[token]) continue;
      penalised[token] = true;
      logits[token] = logits[token] < 0 ? logits[token] * penalty : logits[token] / penalty;
    }
  }
  for (const auto& [token, times] : times_chosen_) {
    if (token < std::ssize(logits))
      logits[token] -=
          static_cast<float>(options_.presence_penalty + options_.frequency_penalty * times);
  }
  for (const Token token : options_.suppress_tokens) {
    if (token < std::ssize(logits)) logits[token] = -std::numeric_limits<float>::infinity();
  }
}

Choice Sampler::choose(const Tensor& logits, std::span<const Token> text,
                       std::span<const std::uint32_t> allowed) {
  const ContextScope on_the_cpu({.threads = 1});
  const DefaultFloatEnvironment environment;
  const Tensor row = cast(logits.at(0, 0), DType::f32);
  adjust(elements(row), text);
  if (!allowed.empty()) keep_allowed(elements(row), allowed);
  const Token token = draw(row);
  ++times_chosen_[token];
  return score(logits, token);
}

void Sampler::skip(Token token) {
  random_.discard(1);
  ++times_chosen_[token];
}

Choice Sampler::score(const Tensor& logits, Token token) const {
  if (!options_.logprobs) return {token};
  require(token >= 0 && token < logits.shape(-1), "token {} has no logit", token);
  const ContextScope on_the_cpu({.threads = 1});
  return with_logprobs(token, cast(logits.at(0, 0), DType::f32), *options_.logprobs);
}

Token Sampler::draw(const Tensor& row) {
  const Token likeliest = ops::to_int(argmax(row));
  const Tensor greatest = row.at(0, likeliest);
  require(std::isfinite(*greatest.data<float>()), "the model gave token {} the logit {}", likeliest,
          *greatest.data<float>());
  if (options_.temperature < std::numeric_limits<float>::min()) return likeliest;

  if (options_.top_k > 0) {
    const float least = elements(row)[best_tokens(row, options_.top_k).back()];
    std::ranges::replace_if(
        elements(row), [&](float logit) { return logit < least; },
        -std::numeric_limits<float>::infinity());
  }
  // Our own softmax and no standard distribution, so that the draw does not depend on a library.
  const Tensor distribution = softmax(divide(subtract(row, greatest), options_.temperature));
  const std::span<const float> probabilities = elements(distribution);
  std::vector<Token> tokens = nucleus(probabilities, options_.top_p);
  std::erase_if(tokens, [&](Token t) {
    return probabilities[t] < options_.min_p * probabilities[likeliest];
  });
  const double mass = std::accumulate(tokens.begin(), tokens.end(), 0.0,
                                      [&](double sum, Token t) { return sum + probabilities[t]; });
  double left = std::ldexp(static_cast<double>(random_() >> 11), -53) * mass;
  for (const Token token : tokens) {
    left -= probabilities[token];
    if (left < 0) return token;
  }
  return likeliest;
}

}  // namespace anybf16
