#include "graph/nodes/window_attributes.hpp"

#include <algorithm>
#include <utility>

#include "core/shapes.hpp"

namespace anybf16::graph {

using ops::Window;

Window WindowAttributes::padded(const Tensor& x, const ops::Filter* filter) const {
  Window window = as_given(x, filter);
  for (int axis = 0; axis < window.size.size() && keeps_size(); ++axis) {
    const std::int64_t extent = x.shape(2 + axis);
    const std::int64_t last_start =
        (ceil_div(extent, window.strides[axis]) - 1) * window.strides[axis];
    share_padding(window, axis,
                  std::max<std::int64_t>(last_start + span_of(window, axis) - extent, 0));
  }
  return window;
}

Window WindowAttributes::pooling(const Tensor& x) const {
  Window window = padded(x);
  for (int axis = 0; axis < window.size.size() && ceil_mode; ++axis) {
    const std::int64_t stride = window.strides[axis];
    const std::int64_t input_end = window.pads_before[axis] + x.shape(2 + axis);
    const std::int64_t room = input_end + window.pads_after[axis] - span_of(window, axis);
    const std::int64_t last_start = round_up(room, stride);
    if (last_start < input_end) window.pads_after[axis] += last_start - room;
  }
  return window;
}

Window WindowAttributes::transposed(const Tensor& x, const ops::Filter& filter) const {
  Window window = as_given(x, &filter);
  const int rank = window.size.size();
  const Dims extra = output_padding.value_or(Dims::filled(rank, 0));
  require(extra.size() == rank && (!output_shape || output_shape->size() >= rank),
          "output_padding or output_shape does not suit {}", x);
  for (int axis = 0; axis < rank; ++axis) {
    const std::int64_t stretched = element_count({x.shape(2 + axis), window.strides[axis]});
    const std::int64_t full =
        stretched - window.strides[axis] + span_of(window, axis) + element_count({extra[axis]});
    if (output_shape) {
      share_padding(window, axis, full - element_count({output_shape->end()[axis - rank]}));
    } else if (keeps_size()) {
      share_padding(window, axis, full - stretched);
    }
    window.pads_after[axis] -= extra[axis];
  }
  return window;
}

Window WindowAttributes::as_given(const Tensor& x, const ops::Filter* filter) const {
  require(x.rank() >= 3, "expected [batch, channels, spatial...], got {}", x);
  if (filter != nullptr && filter->rank() != x.rank())
    fail("filter {} does not suit {}", *filter, x);
  require(size || filter != nullptr, "attribute \"kernel_shape\" is missing");
  const int rank = x.rank() - 2;
  const Dims ones = Dims::filled(rank, 1);
  const Dims both = pads && auto_pad == AutoPad::none ? *pads : Dims::filled(2 * rank, 0);
  const Window window{size ? *size : filter->shape().from(2), strides.value_or(ones),
                      dilations.value_or(ones), both.first(both.size() / 2),
                      both.from(both.size() / 2)};
  ops::check_window(window, x);
  return window;
}

/// A result that is longer than the full one grows at its end.
void WindowAttributes::share_padding(Window& window, int axis, std::int64_t total) const {
  const std::int64_t before = auto_pad == AutoPad::same_upper ? total / 2 : total - total / 2;
  window.pads_before[axis] = std::max<std::int64_t>(before, 0);
  window.pads_after[axis] = total - window.pads_before[axis];
}

}  // namespace anybf16::graph
