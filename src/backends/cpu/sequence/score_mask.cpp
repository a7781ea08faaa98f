#include "backends/cpu/sequence/score_mask.hpp"

#include <algorithm>
#include <array>
#include <limits>

namespace anybf16::cpu {

ScoreMask::ScoreMask(double scale, double softcap, std::int64_t window, std::int64_t count)
    : scale_(static_cast<float>(scale)), window_(window) {
  if (softcap <= 0) return;
  capping_.finish(primitive::soft_capped(capping_.input(0, DType::f32) * scale, softcap));
  cap_.emplace(primitive::Epilogue{capping_, {}}, count);
}

void ScoreMask::apply(ScoreRow row, std::int64_t padded) const {
  row.scale = scale_;
  if (cap_ && row.length > 0) {
    EpilogueRunner runner(*cap_, 1, row.length);
    std::copy_n(row.scores, row.length, reinterpret_cast<float*>(runner.input()));
    runner.run(std::array<std::int64_t, 2>{}, 1, row.length,
               {reinterpret_cast<std::byte*>(row.scores), row.length * 4, 4});
    row.scale = 1;
  }
  mask_scores(row);
  constexpr float hidden = -std::numeric_limits<float>::infinity();
  if (window_ > 0 && row.length > window_) std::fill_n(row.scores, row.length - window_, hidden);
  std::fill(row.scores + row.length, row.scores + padded, hidden);
}

}  // namespace anybf16::cpu
