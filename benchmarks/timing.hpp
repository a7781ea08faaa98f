// What the C++ benchmarks share.
#pragma once

#include <fmt/base.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <random>
#include <string_view>

#include "anybf16/array.hpp"

inline anybf16::Tensor normal(const anybf16::Dims& shape) {
  static std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> distribution;
  const auto x = anybf16::Tensor::empty(anybf16::DType::f32, shape);
  std::generate_n(x.data<float>(), x.size(), [&] { return distribution(random); });
  return cast(x, anybf16::DType::bf16);
}

/// The shortest time of `work`, which runs once to warm up and then for about `seconds`.
inline double best_seconds(const std::function<void()>& work, double seconds) {
  using Clock = std::chrono::steady_clock;
  work();
  std::chrono::duration<double> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::duration<double>(seconds);
       Clock::now() < end;) {
    const auto start = Clock::now();
    work();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

/// One line for suite.py, from two times in seconds.
inline void report(std::string_view target, std::string_view work, std::string_view rival,
                   double ours, double theirs) {
  fmt::println("{:.2f}\t{}\t{}\t{}\t{:.4g}\t{:.4g}\ts", theirs / ours, target, work, rival, ours,
               theirs);
}
