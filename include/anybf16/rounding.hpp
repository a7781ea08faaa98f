#pragma once

#include <cstdint>

namespace anybf16 {

/// How a conversion picks between the two neighbours of a value that it cannot represent.
enum class Rounding : std::uint8_t {
  nearest_even,  ///< The nearer one, and on a tie the one whose last bit is 0.
  toward_zero,
  up,          ///< Toward +infinity.
  down,        ///< Toward -infinity.
  odd,         ///< The one whose last bit is 1.
  stochastic,  ///< Either, with the probabilities that make the mean exact.
};

}  // namespace anybf16
