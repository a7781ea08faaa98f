#pragma once

#include <cstddef>
#include <cstdint>

#include "anybf16/dtype.hpp"

namespace anybf16::cpu {

/// The products of one query with its keys, and at most one mask.
struct ScoreRow {
  float* scores;
  std::int64_t length;
  float scale = 1;
  const float* addends = nullptr;
  const std::uint8_t* visible = nullptr;
};

/// Scales and masks the row in place.
void mask_scores(const ScoreRow& row);

/// `count` rows of masked scores, `stride` apart.
struct ScoreRows {
  float* scores;
  std::int64_t length;
  std::int64_t stride;
  std::int64_t count;
  float* log_sums;  ///< If set, gets the logarithm of each sum of exponentials, or 0 for none.
};

/// Takes the softmax of each row in place. If all is masked, that is zeros.
void weigh_scores(const ScoreRows& rows);

/// `count` rows of bf16 or f32 scores with no gaps, and the place for their bf16 weights.
struct RoundedRows {
  const std::byte* scores;
  DType dtype;
  std::uint16_t* weights;
  std::int64_t length;
  std::int64_t count;
};

/// Takes the plain softmax of each row.
void weigh_rounded(const RoundedRows& rows);

}  // namespace anybf16::cpu
