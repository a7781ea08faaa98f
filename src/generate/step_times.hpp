#pragma once

#include <array>
#include <cstdint>

namespace anybf16::generate {

/// Learns how long a step takes on this machine, by its number of rows.
class StepTimes {
 public:
  static constexpr std::int64_t most_rows = 64;

  StepTimes();

  /// In units of a step of one row.
  double cost_of(std::int64_t rows) const;
  /// The same for a step of the draft.
  double draft_cost() const;

  void record(std::int64_t rows, double seconds);
  void record_draft(double seconds);

  /// Lets `draft_cost` drift to what is usual, so that a bad spell does not end all drafting.
  void forget_draft();

 private:
  // Logarithms. A step takes `level_` plus its own entry. The level follows what moves all times
  // together: the length of the text, and other work on the machine.
  double level_ = 0;
  std::array<double, most_rows + 1> by_rows_{};
  double draft_;
  std::array<bool, most_rows + 1> is_measured_{};
  bool has_level_ = false;
};

}  // namespace anybf16::generate
