#include "generate/step_times.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace anybf16::generate {
namespace {

// Until they are measured.
constexpr double usual_cost_of_a_row = 0.05;
constexpr double usual_draft_cost = 0.45;

/// The share of each surprise that an estimate takes in.
constexpr double learning_rate = 0.15;
constexpr double forgetting_rate = 0.01;

/// A step that another program held up says little about the next.
double tempered(double surprise) { return learning_rate * std::clamp(surprise, -1.0, 0.3); }

}  // namespace

StepTimes::StepTimes() : draft_(std::log(usual_draft_cost)) {
  for (std::int64_t rows = 1; rows <= most_rows; ++rows)
    by_rows_[rows] = std::log1p(usual_cost_of_a_row * static_cast<double>(rows - 1));
}

double StepTimes::cost_of(std::int64_t rows) const {
  return std::exp(by_rows_[rows] - by_rows_[1]);
}

double StepTimes::draft_cost() const { return std::exp(draft_); }

void StepTimes::record(std::int64_t rows, double seconds) {
  if (rows > most_rows) return;
  const double surprise = std::log(seconds) - level_ - by_rows_[rows];
  if (!std::exchange(has_level_, true)) {
    level_ += surprise;
  } else if (!is_measured_[rows]) {
    // The estimates beyond it that are still mere guesses move with it.
    for (std::int64_t i = rows; i <= most_rows && !is_measured_[i]; ++i) by_rows_[i] += surprise;
  } else {
    level_ += tempered(surprise);
    by_rows_[rows] += tempered(surprise);
  }
  is_measured_[rows] = true;
  // Otherwise one bad measurement could keep a longer step from ever being tried again.
  if (rows < most_rows)
    by_rows_[rows + 1] += forgetting_rate * (by_rows_[rows] - by_rows_[rows + 1]);
}

void StepTimes::record_draft(double seconds) {
  if (has_level_) draft_ += tempered(std::log(seconds) - level_ - by_rows_[1] - draft_);
}

void StepTimes::forget_draft() {
  draft_ += forgetting_rate * (std::log(usual_draft_cost) - draft_);
}

}  // namespace anybf16::generate
