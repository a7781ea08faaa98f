#include "frontends/checkpoint/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <string>

#include "base/check.hpp"

namespace anybf16::checkpoint {
namespace {

// The frequencies are worked out in f32, as they were when the models were trained.
using Floats = std::vector<float>;

constexpr double turn = 2 * std::numbers::pi;
constexpr std::string_view original_length_name = "original_max_position_embeddings";

/// base^(2i / size) for each pair i: the tokens that it takes to turn by one radian.
Floats periods_of(double base, std::int64_t size, std::int64_t pairs) {
  Floats periods(pairs);
  for (std::int64_t i = 0; i < pairs; ++i) {
    const float exponent = static_cast<float>(2 * i) / static_cast<float>(size);
    periods[i] = static_cast<float>(std::pow(double{static_cast<float>(base)}, double{exponent}));
  }
  return periods;
}

Floats inverses(Floats values) {
  for (float& value : values) value = 1 / value;
  return values;
}

Rotary fixed(const Floats& frequencies, double amplitude = 1) {
  return {std::ssize(frequencies), amplitude, [=](std::int64_t /*length*/) { return frequencies; }};
}

/// The settings that all variants share.
struct Parameters {
  const Config& rope;
  const Config& model;
  std::int64_t head_size;
  double base = rope.over(model).positive("rope_theta");
  double fraction = rope.over(model).positive("partial_rotary_factor", 1);

  std::int64_t size() const { return static_cast<std::int64_t>(head_size * fraction); }
  std::int64_t pairs() const { return (size() + 1) / 2; }
  Floats periods() const { return periods_of(base, size(), pairs()); }
  std::int64_t length() const { return model.count("max_position_embeddings"); }
  std::int64_t original_length() const {
    return model.over(rope).count(original_length_name, length());
  }
  double stretch() const {
    return rope.positive("factor", static_cast<double>(length()) / original_length());
  }
};

Rotary plain(const Parameters& p) { return fixed(inverses(p.periods())); }

Rotary linear(const Parameters& p) {
  Floats frequencies = inverses(p.periods());
  for (float& frequency : frequencies) frequency /= static_cast<float>(p.rope.positive("factor"));
  return fixed(frequencies);
}

/// The pairs span the whole head, and only the fastest turn.
Rotary proportional(const Parameters& p) {
  Floats frequencies = inverses(periods_of(p.base, p.head_size, p.size() / 2));
  for (float& frequency : frequencies)
    frequency /= static_cast<float>(p.rope.positive("factor", 1));
  frequencies.resize(p.head_size / 2);
  return fixed(frequencies);
}

/// Past the model's length, the base grows with the text.
Rotary dynamic(const Parameters& p) {
  const auto frequencies = [base = p.base, size = p.size(), pairs = p.pairs(), usual = p.length(),
                            factor = p.rope.positive("factor")](std::int64_t length) {
    const double growth = factor * std::max(length, usual) / usual - (factor - 1);
    return inverses(periods_of(base * std::pow(growth, size / (size - 2.0)), size, pairs));
  };
  return {p.pairs(), 1, frequencies, {.threshold = p.length(), .at_every_length = true}};
}

/// Slows the pairs that turn seldom within the original length, keeps those that turn often, and
/// blends the two between.
Rotary llama3(const Parameters& p) {
  const auto factor = static_cast<float>(p.rope.positive("factor"));
  const double few = p.rope.positive("low_freq_factor");
  const double many = p.rope.positive("high_freq_factor");
  p.rope.check(many >= few, "high_freq_factor", "must be at least low_freq_factor");
  Floats frequencies = inverses(p.periods());
  for (float& frequency : frequencies) {
    const float turns =
        static_cast<float>(p.original_length()) / (static_cast<float>(turn) / frequency);
    const float kept = turns <= few ? 0
                       : turns >= many
                           ? 1
                           : (turns - static_cast<float>(few)) / static_cast<float>(many - few);
    frequency = (1 - kept) * frequency / factor + kept * frequency;
  }
  return fixed(frequencies);
}

/// Like `llama3`, but the blend is linear in the pair's number, and the scores are sharpened.
Rotary yarn(const Parameters& p) {
  const double factor = p.stretch();
  const auto nonzero = [&](std::string_view name, double otherwise) {
    const double value = p.rope.find<double>(name).value_or(0);
    return value != 0 ? p.rope.positive(name) : otherwise;
  };
  const auto pair_with = [&](double turns) {
    return p.size() * std::log(p.original_length() / (turns * turn)) / (2 * std::log(p.base));
  };
  const double fast = pair_with(nonzero("beta_fast", 32));
  const double slow = pair_with(nonzero("beta_slow", 1));
  const bool truncates = p.rope.find<bool>("truncate").value_or(true);
  const double low = std::max(truncates ? std::floor(fast) : fast, 0.0);
  const double high = std::min(truncates ? std::ceil(slow) : slow, p.size() - 1.0);
  const auto span = static_cast<float>(high != low ? high - low : 0.001);

  Floats frequencies = p.periods();
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    const float kept =
        1 - std::clamp((static_cast<float>(i) - static_cast<float>(low)) / span, 0.0f, 1.0f);
    const float period = frequencies[i];
    frequencies[i] = 1 / (static_cast<float>(factor) * period) * (1 - kept) + 1 / period * kept;
  }
  const auto sharpening = [&](double rate) {
    return factor <= 1 ? 1 : 0.1 * rate * std::log(factor) + 1;
  };
  const double own = nonzero("mscale", 0);
  const double all = nonzero("mscale_all_dim", 0);
  const double usual = own != 0 && all != 0 ? sharpening(own) / sharpening(all) : sharpening(1);
  return fixed(frequencies, p.rope.positive("attention_factor", usual));
}

/// Each pair is slowed by a factor of its own: one for short texts, and one for long ones.
Rotary longrope(const Parameters& p) {
  const auto slowed_by = [&](std::string_view name) {
    const auto factors = p.rope.get<std::vector<double>>(name);
    p.rope.check(std::ssize(factors) == p.pairs(), name,
                 fmt::format("must have {} numbers", p.pairs()));
    Floats periods = p.periods();
    for (std::size_t i = 0; i < periods.size(); ++i) periods[i] *= static_cast<float>(factors[i]);
    return inverses(periods);
  };
  const std::int64_t threshold = p.original_length();
  const double usual =
      p.stretch() <= 1 ? 1 : std::sqrt(1 + std::log(p.stretch()) / std::log(threshold));
  return {p.pairs(),
          p.rope.positive("attention_factor", usual),
          [threshold, early = slowed_by("short_factor"), late = slowed_by("long_factor")](
              std::int64_t length) { return length > threshold ? late : early; },
          {.threshold = threshold}};
}

void refuse_unknown_parameters(const Config& rope) {
  static constexpr std::string_view known[] = {
      "attention_factor", "beta_fast", "beta_slow", "factor", "high_freq_factor", "long_factor",
      "low_freq_factor", "mscale", "mscale_all_dim", original_length_name, "partial_rotary_factor",
      "rope_theta", "rope_type", "short_factor", "truncate", "type",
      // These say how a model was trained, and how it places the parts of an image.
      "finetuned", "mrope_interleaved", "mrope_section"};
  for (const std::string& name : rope.names()) {
    if (!std::ranges::contains(known, name)) rope.refuse(name);
  }
}

}  // namespace

Rotary read_rotary(const Config& rope, const Config& model, std::int64_t head_size) {
  using Variant = std::pair<std::string_view, Rotary (*)(const Parameters&)>;
  static constexpr Variant variants[] = {{"default", plain},     {"dynamic", dynamic},
                                         {"linear", linear},     {"llama3", llama3},
                                         {"longrope", longrope}, {"proportional", proportional},
                                         {"yarn", yarn}};
  const std::string_view key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.find<std::string>(key).value_or("default");
  const auto* variant = std::ranges::find(variants, type, &Variant::first);
  rope.check(variant != std::end(variants), key, "is not supported");
  refuse_unknown_parameters(rope);

  const Parameters parameters{rope, model, head_size};
  rope.over(model).check(parameters.fraction <= 1, "partial_rotary_factor", "must be at most 1");
  Rotary rotary = variant->second(parameters);
  require(rotary.pairs > 0 && 2 * rotary.pairs <= head_size,
          "cannot rotate {} pairs in a head of {}", rotary.pairs, head_size);
  return rotary;
}

}  // namespace anybf16::checkpoint
