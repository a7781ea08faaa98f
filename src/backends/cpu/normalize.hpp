#pragma once

#include <cstdint>

namespace anybf16::cpu {

/// The products of one query with its keys, and at most one mask.
struct ScoreRow {
  float* scores;
  std::int64_t length;
  float scale;
  const float* addends = nullptr;
  const std::uint8_t* visible = nullptr;
  float* log_sum =
      nullptr;  ///< If set, gets the logarithm of the sum of exponentials, or 0 for none.
};

/// Scales and masks the row, and takes its softmax in place. If all is masked, that is zeros.
void weigh_scores(const ScoreRow& row);

}  // namespace anybf16::cpu
