// Where a window's taps fall as it slides over a contiguous [batch, spatial..., channels] tensor.
#pragma once

#include <cstdint>
#include <vector>

#include "core/primitives.hpp"

namespace anybf16::cpu {

class SlidingWindow {
 public:
  /// The window at one pixel of the result.
  struct Position {
    std::int64_t image;
    Dims pixel;
    Dims corner;          ///< The coordinates of the first tap, which may be in the padding.
    std::int64_t offset;  ///< Of the first tap, in bytes from the start of the input.
    bool inside;          ///< Whether no tap is in the padding.
  };

  SlidingWindow(const primitive::Window& window, const Tensor& in, const Tensor& out);

  int tap_count() const { return static_cast<int>(taps_.size()); }

  /// In bytes from the first tap. Taps are in row-major order.
  std::int64_t tap_offset(int tap) const { return taps_[tap].offset; }

  bool is_padding(const Position& position, int tap) const {
    if (position.inside) return false;
    for (int axis = 0; axis < in_shape_.size(); ++axis) {
      const std::int64_t at = position.corner[axis] + taps_[tap].distance[axis];
      if (at < 0 || at >= in_shape_[axis]) return true;
    }
    return false;
  }

  /// `pixel` counts through the whole batch.
  Position position(std::int64_t pixel) const;

  /// How many pixels, from this one on along the last axis, have the same taps in the padding.
  std::int64_t alike_from(const Position& position) const;

  /// In bytes, from the window of one of those to the next.
  std::int64_t pixel_step() const { return window_.strides.back() * byte_strides_.back(); }

  /// By no more than `alike_from`.
  void advance(Position& position, std::int64_t pixels = 1) const;

 private:
  struct Tap {
    Dims distance;
    std::int64_t offset;
  };

  void locate(Position& position) const;

  const primitive::Window& window_;
  Dims in_shape_;  // Spatial axes only, as are the next two.
  Dims out_shape_;
  Dims byte_strides_;
  std::int64_t image_bytes_;
  std::vector<Tap> taps_;
};

}  // namespace anybf16::cpu
