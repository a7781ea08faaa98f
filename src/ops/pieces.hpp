// Cutting work into pieces whose intermediate results stay in cache.
#pragma once

#include <algorithm>
#include <cstdint>

#include "anybf16/interrupt.hpp"
#include "anybf16/tensor.hpp"
#include "core/shapes.hpp"
#include "ops/devices.hpp"

namespace anybf16::ops {

/// A box in a space of indices.
struct Piece {
  Dims first;
  Dims extents;

  /// The part of `x` in the box, whose axes are `axes` of `x`.
  Tensor of(Tensor x, const Dims& axes) const {
    for (int i = 0; i < axes.size(); ++i) x = x.slice(axes[i], first[i], extents[i]);
    return x;
  }
};

/// Calls `visit` with pieces of at most `limit` indices that cover `extents`, which has no zero.
/// Each is one stretch of the row-major order, and they come from the last to the first. On a
/// device they are far larger, since there a launch costs more than a pass over memory.
template <class Visit>
void for_each_piece(const Dims& extents, std::int64_t limit, const Visit& visit) {
  constexpr std::int64_t device_factor = 256;
  if (current_backend().memory() != nullptr) limit *= device_factor;
  Dims steps = extents;
  Dims counts = extents;
  for (int axis = extents.size() - 1; axis >= 0; --axis) {
    counts[axis] = ceil_div(extents[axis], std::max<std::int64_t>(limit, 1));
    steps[axis] = ceil_div(extents[axis], counts[axis]);
    counts[axis] = ceil_div(extents[axis], steps[axis]);
    limit /= extents[axis];
  }
  Piece piece{extents, extents};
  for (std::int64_t index = element_count(counts) - 1; index >= 0; --index) {
    std::int64_t rest = index;
    for (int axis = extents.size() - 1; axis >= 0; rest /= counts[axis--]) {
      piece.first[axis] = rest % counts[axis] * steps[axis];
      piece.extents[axis] = std::min(steps[axis], extents[axis] - piece.first[axis]);
    }
    visit(piece);
    Interruptible::poll();
  }
}

}  // namespace anybf16::ops
