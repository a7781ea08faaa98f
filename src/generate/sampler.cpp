#include "generate/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "anybf16/array.hpp"
#include "core/check.hpp"
#include "core/context.hpp"
#include "core/float_environment.hpp"
#include "ops/host.hpp"

namespace anybf16::generate {
namespace {

/// The fewest likeliest tokens that have `top_p` of the probability.
std::vector<Token> nucleus(const std::vector<double>& probabilities, double top_p) {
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

}  // namespace

Sampler::Sampler(const GenerateOptions& options)
    : temperature_(options.temperature), top_p_(options.top_p), random_(options.seed) {
  require(temperature_ >= 0 && temperature_ <= std::numeric_limits<float>::max(),
          "the temperature must be finite and at least 0, not {}", temperature_);
  require(top_p_ > 0 && top_p_ <= 1, "top_p must be above 0 and at most 1, not {}", top_p_);
}

Token Sampler::choose(const Tensor& logits) {
  const ContextScope on_the_cpu({.threads = 1});
  const DefaultFloatEnvironment environment;
  const Tensor row = cast(logits.at(0, 0), DType::f32);
  const Token likeliest = ops::to_int(argmax(row));
  const Tensor greatest = row.at(0, likeliest);
  require(std::isfinite(*greatest.data<float>()), "the model gave token {} the logit {}", likeliest,
          *greatest.data<float>());
  if (temperature_ < std::numeric_limits<float>::min()) return likeliest;

  // Our own softmax and no standard distribution, so that the draw does not depend on a library.
  const std::vector<double> probabilities =
      ops::to_doubles(softmax(divide(subtract(row, greatest), temperature_)));
  const std::vector<Token> tokens = nucleus(probabilities, top_p_);
  const double mass = std::accumulate(tokens.begin(), tokens.end(), 0.0,
                                      [&](double sum, Token t) { return sum + probabilities[t]; });
  double left = std::ldexp(static_cast<double>(random_() >> 11), -53) * mass;
  for (const Token token : tokens) {
    left -= probabilities[token];
    if (left < 0) return token;
  }
  return likeliest;
}

}  // namespace anybf16::generate
