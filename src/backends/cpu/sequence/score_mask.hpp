#pragma once

#include <cstdint>
#include <optional>

#include "backends/cpu/elementwise/epilogue.hpp"
#include "backends/cpu/reduce/softmax.hpp"

namespace anybf16::cpu {

/// What attention does to a query's products with the keys, before the softmax.
class ScoreMask {
 public:
  /// For about `count` scores in all. A `softcap` or a `window` of zero is none.
  ScoreMask(double scale, double softcap, std::int64_t window, std::int64_t count);

  /// `row` has the keys up to the query's own. The scores after it, up to `padded`, are hidden too.
  void apply(ScoreRow row, std::int64_t padded) const;

 private:
  float scale_;
  std::int64_t window_;
  Program capping_;
  std::optional<Epilogue> cap_;
};

}  // namespace anybf16::cpu
