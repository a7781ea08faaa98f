// The variants of the rotary embedding.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <vector>

#include "frontends/checkpoint/config.hpp"

namespace anybf16::checkpoint {

/// How frequencies depend on the length of the whole text. When they change, they do so for the
/// tokens that were read before too.
struct RotaryChange {
  std::int64_t threshold =
      std::numeric_limits<std::int64_t>::max();  ///< The last length without one.
  bool at_every_length = false;  ///< Past the threshold. Otherwise they change once.

  bool happens() const { return threshold < std::numeric_limits<std::int64_t>::max(); }

  /// The longest text that has the frequencies of one of `length` tokens.
  std::int64_t last_length_like(std::int64_t length) const {
    if (length <= threshold) return threshold;
    return at_every_length ? length : std::numeric_limits<std::int64_t>::max();
  }

  bool operator==(const RotaryChange&) const = default;
};

struct Rotary {
  std::int64_t pairs;    ///< That turn, at the start of each head.
  double amplitude = 1;  ///< Of the cosines and sines.
  /// The angle from one token to the next, for each pair, in a text of this length.
  std::function<std::vector<float>(std::int64_t length)> frequencies = {};
  RotaryChange change = {};
};

/// `rope` has the rotary parameters, and `model` the other settings.
Rotary read_rotary(const Config& rope, const Config& model, std::int64_t head_size);

}  // namespace anybf16::checkpoint
