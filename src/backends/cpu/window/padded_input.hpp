// A convolution's input, padded and put once in the form that register tiles read. Windows overlap,
// so gathering and packing each of them would do that work many times over.
#pragma once

#include <cstdint>
#include <vector>

#include "backends/cpu/product/product.hpp"
#include "backends/cpu/window/sliding_window.hpp"

namespace anybf16::cpu {

class PaddedInput {
 public:
  /// Whether the copy is possible, and saves work. `dot` allows the native dot product.
  static bool suits(const primitive::Conv& work, bool dot);

  PaddedInput(const primitive::Conv& work, bool dot);
  PaddedInput(const PaddedInput&) = delete;
  PaddedInput& operator=(const PaddedInput&) = delete;

  /// Does `tile` with those windows of `group` as its left rows, unless the dot product would not
  /// be exact.
  bool multiply(const TileProduct& tile, std::int64_t group, const Product::Rows& rows,
                int right_exponent) const;

 private:
  void fill(const primitive::Conv& work);

  bool pairs_;
  int least_exponent_ = 0;
  std::int64_t group_channels_;
  Tensor values_;  // [batch, spatial..., channels and spare ones]
  primitive::Window unpadded_;
  SlidingWindow window_;
  std::vector<std::int32_t> offsets_;  // Of each term from the first, in elements.
};

}  // namespace anybf16::cpu
