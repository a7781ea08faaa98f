#include "backends/cpu/window/sliding_window.hpp"

#include <algorithm>

namespace anybf16::cpu {

SlidingWindow::SlidingWindow(const primitive::Window& window, const Tensor& in, const Tensor& out)
    : window_(window),
      in_shape_(in.shape().from(1).first(window.size.size())),
      out_shape_(out.shape().from(1).first(window.size.size())),
      byte_strides_(in_shape_),
      image_bytes_(in.shape(-1) * size_of(in.dtype())),
      taps_(element_count(window.size), {in_shape_, 0}) {
  std::int64_t taps_per_step = 1;
  for (int axis = in_shape_.size() - 1; axis >= 0; --axis) {
    byte_strides_[axis] = image_bytes_;
    image_bytes_ *= in_shape_[axis];
    for (std::int64_t tap = 0; tap < std::ssize(taps_); ++tap) {
      const std::int64_t distance =
          tap / taps_per_step % window.size[axis] * window.dilations[axis];
      taps_[tap].distance[axis] = distance;
      taps_[tap].offset += distance * byte_strides_[axis];
    }
    taps_per_step *= window.size[axis];
  }
}

SlidingWindow::Position SlidingWindow::position(std::int64_t pixel) const {
  Position position{0, out_shape_, out_shape_, 0, false};
  for (int axis = out_shape_.size() - 1; axis >= 0; --axis) {
    position.pixel[axis] = pixel % out_shape_[axis];
    pixel /= out_shape_[axis];
  }
  position.image = pixel;
  locate(position);
  return position;
}

std::int64_t SlidingWindow::alike_from(const Position& position) const {
  const std::int64_t room =
      in_shape_.back() - 1 - taps_.back().distance.back() - position.corner.back();
  if (position.corner.back() < 0 || room < 0) return 1;
  return std::min(room / window_.strides.back() + 1, out_shape_.back() - position.pixel.back());
}

void SlidingWindow::advance(Position& position, std::int64_t pixels) const {
  int axis = out_shape_.size() - 1;
  position.pixel[axis] += pixels - 1;
  for (; axis >= 0 && ++position.pixel[axis] == out_shape_[axis]; --axis) position.pixel[axis] = 0;
  if (axis < 0) ++position.image;
  locate(position);
}

void SlidingWindow::locate(Position& position) const {
  position.offset = position.image * image_bytes_;
  position.inside = true;
  for (int axis = 0; axis < in_shape_.size(); ++axis) {
    const std::int64_t at =
        position.pixel[axis] * window_.strides[axis] - window_.pads_before[axis];
    position.corner[axis] = at;
    position.offset += at * byte_strides_[axis];
    position.inside &= at >= 0 && at + taps_.back().distance[axis] < in_shape_[axis];
  }
}

}  // namespace anybf16::cpu
