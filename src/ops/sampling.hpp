// Reading images between their pixels.
#pragma once

#include <span>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// out[i] = the FMA chain over t of table[rows[i, t]] * weights[i, t], in the accumulator type,
/// which `weights` has. `table` is a matrix, and `rows` is i64 and in range.
Tensor mix_rows(const Tensor& table, const Tensor& rows, const Tensor& weights);

struct Sampling {
  enum class Mode { linear, nearest, cubic };
  /// What lies outside an image.
  enum class Padding { zeros, border, reflection };

  Mode mode = Mode::linear;
  Padding padding = Padding::zeros;
  /// Whether a reflection is about the centre of the last pixel, and not about its edge.
  bool align_corners = false;
};

/// `images` is [items, spatial..., channels]. For each spatial axis, `coordinates` has [items,
/// points] positions in pixels. They and the [items, points, channels] result have the accumulator
/// type.
Tensor sample_images(const Tensor& images, std::span<const Tensor> coordinates,
                     const Sampling& how);

}  // namespace anybf16::ops
