// Speculation: guessing the next tokens of a text, so that one step can check several.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "anybf16/scheduler.hpp"
#include "generate/model.hpp"
#include "generate/step_times.hpp"

namespace anybf16::generate {

/// How often guesses of one kind have been right of late.
class HitRate {
 public:
  constexpr HitRate(double usual) : usual_(usual), value_(usual) {}  // NOLINT(*-explicit-*)

  double get() const { return value_; }
  void record(bool was_right) { value_ += ((was_right ? 1 : 0) - value_) / memory; }
  /// Drifts to what is usual, so that a kind that has stopped is tried again in time.
  void forget() { value_ += (usual_ - value_) / (8 * memory); }

 private:
  static constexpr double memory = 24;  // In guesses.

  double usual_;
  double value_;
};

/// A text that lacks only the logits of its last token, and the guesses that were appended to it.
struct Guesses {
  Text* text;
  const Sampler* sampler;
  std::int64_t most;
  /// For each guess: if it is the draft's, the rate of those that it is as sure of. Or else null.
  std::vector<HitRate*> rates = {};

  std::int64_t count() const { return std::ssize(rates); }
};

/// Adds a guess only where that is expected to give more tokens a second.
class Guesser {
 public:
  /// `model` must outlive it.
  Guesser(const Model& model, Speculation mode) : model_(model), mode_(mode) {}

  /// Appends guesses to the texts of one step, which are left as they were if it throws.
  void guess(std::span<Guesses> texts);

  /// The first `right` guesses were right, and the next one, if `was_wrong`, was not.
  void learn(const Guesses& guesses, std::int64_t right, bool was_wrong);

  /// Learns from a text whose last token has just been chosen.
  void learn_repeats(std::span<const Token> text);

  StepTimes& times() { return times_; }

  bool has_draft() const { return draft_.has_value(); }

  /// Does nothing if it has been called before, or if the draft would not pay or not fit.
  void make_draft();

 private:
  /// What a step is expected to give and to cost.
  struct Outlook {
    double tokens;
    std::int64_t rows;
    double drafting = 0;
  };

  struct DraftRates {
    HitRate all = 0.8;
    /// By the probability that the draft gave its token.
    std::array<HitRate, 4> by_confidence{0.5, 0.7, 0.9, 0.98};
  };

  void extend(Guesses& guesses, Outlook& outlook, bool may_draft);
  Token ask_draft(Guesses& guesses, Sampler& sampler);
  double speed_of(const Outlook& outlook) const;
  DraftRates& rates_for(const Sampler& sampler);

  const Model& model_;
  Speculation mode_;
  StepTimes times_;
  /// By the number of tokens that match an earlier place, from 1 on.
  std::array<HitRate, 8> repeat_rates_{0.2, 0.35, 0.5, 0.6, 0.65, 0.7, 0.75, 0.85};
  DraftRates greedy_;
  DraftRates sampled_;
  std::optional<InferenceSession> draft_;
  bool has_tried_draft_ = false;
  std::int64_t steps_alone_ = 0;
};

}  // namespace anybf16::generate
