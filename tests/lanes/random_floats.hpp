#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <random>
#include <vector>

namespace lanes_test {

struct FloatPair {
  float a, b;
};

/// Every pair of some special values, then seeded pairs in which each number is either any bits at
/// all or of a size at which the functions do something interesting.
inline std::vector<FloatPair> float_pairs(std::size_t count) {
  using Limits = std::numeric_limits<float>;
  std::vector<float> special = {0,
                                0.5f,
                                1,
                                2,
                                3,
                                Limits::denorm_min(),
                                Limits::min(),
                                Limits::max(),
                                Limits::infinity(),
                                Limits::quiet_NaN()};
  // The f32 values nearest to a multiple of pi/2, below and above the switch of reductions.
  special.insert(special.end(), {0x1.f9cbe2p+7f, 0x1.f37c8ap+95f});
  std::vector<FloatPair> pairs;
  for (const float a : special) {
    for (const float b : special) pairs.insert(pairs.end(), {{a, b}, {a, -b}, {-a, b}, {-a, -b}});
  }
  std::mt19937 engine(16);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  const auto draw = [&] {
    const auto bits = static_cast<std::uint32_t>(engine());
    if (engine() % 3 == 0) return std::bit_cast<float>(bits);
    const auto exponent = static_cast<std::uint32_t>(127 - 8 + engine() % 15);
    return std::bit_cast<float>((bits & 0x807fffff) | exponent << 23);
  };
  while (pairs.size() < count) pairs.push_back({draw(), draw()});
  return pairs;
}

}  // namespace lanes_test
