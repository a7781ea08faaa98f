#include "ops/window.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/conv_planes.hpp"
#include "ops/destination.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// With fewer, vectors of pixels would be too short.
constexpr std::int64_t least_plane_pixels = 48;

Tensor channels_last(const Tensor& x) { return contiguous(x.move_axis(1, -1)); }

bool is_depthwise(const Filter& filter, std::int64_t groups) {
  return filter.shape(0) == groups && filter.shape(1) == 1;
}

/// The filter as the Conv primitive takes it.
Tensor filter_matrices(const Tensor& filter, std::int64_t groups) {
  const std::int64_t k = element_count(filter.shape().from(1));
  const std::int64_t n = filter.shape(0) / groups;
  if (is_depthwise(filter, groups)) {
    return reshape(contiguous(filter.move_axis(0, -1)), {k, groups, 1}).move_axis(1, 0);
  }
  return reshape(channels_last(filter), {groups, n, k}).move_axis(1, 2);
}

}  // namespace

void check_window(const Window& window, const Tensor& x) {
  require(x.rank() >= 3, "expected [batch, channels, spatial...], got {}", x);
  // Small enough that no product of two overflows.
  constexpr std::int64_t limit = INT32_MAX;
  constexpr std::int64_t max_window = 1 << 20;
  const auto check = [&](std::string_view name, const Dims& list, std::int64_t least) {
    require(list.size() == x.rank() - 2, "{} {} do not have one entry for each spatial axis of {}",
            name, list, x);
    require(std::ranges::all_of(list, [&](std::int64_t v) { return v >= least && v <= limit; }),
            "{} {} are out of range", name, list);
  };
  check("window extents", window.size, 1);
  require(element_count(window.size) <= max_window, "a window of {} has more than {} elements",
          window.size, max_window);
  check("strides", window.strides, 1);
  check("dilations", window.dilations, 1);
  check("pads", window.pads_before, -limit);
  check("pads", window.pads_after, -limit);
}

Dims window_positions(const Window& window, const Tensor& x) {
  check_window(window, x);
  Dims shape = x.shape().from(2);
  for (int axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t before = window.pads_before[axis];
    const std::int64_t after = window.pads_after[axis];
    require(before >= 0 && after >= 0, "pads must not be negative");
    const std::int64_t room = shape[axis] + before + after - span_of(window, axis);
    require(room >= 0, "a window of {} with dilations {} does not fit {} and its pads", window.size,
            window.dilations, x);
    shape[axis] = room / window.strides[axis] + 1;
  }
  return shape;
}

void check_groups(const Filter& filter, std::int64_t groups) {
  require(filter.rank() >= 3 && groups >= 1 && filter.shape(0) % groups == 0,
          "filter {} does not suit {} groups", filter, groups);
}

void check_filter(const Tensor& x, const Filter& filter, const Window& window,
                  std::int64_t groups) {
  check_groups(filter, groups);
  require(x.rank() == filter.rank() && x.shape(1) == __int128{filter.shape(1)} * groups &&
              window.size == filter.shape().from(2),
          "filter {} does not suit {} with {} groups and a window of {}", filter, x, groups,
          window.size);
}

Tensor conv(const Tensor& x, const Filter& filter, const Tensor& bias, const Window& window,
            std::int64_t groups, const Tensor& memory, const Epilogue& epilogue) {
  check_filter(x, filter, window, groups);
  require(is_float(x.dtype()), "convolution is not defined for {}", x.dtype());
  const Tensor& weights = filter.weights();
  require_contractible(x, weights, x.dtype());
  const Dims spatial = window_positions(window, x);
  const bool pointwise = groups == 1 && is_pointwise(window);
  const Dims shape = Dims{x.shape(0), filter.shape(0)} + spatial;
  const Tensor wide_bias = as_bias(bias, filter.shape(0), x.dtype());
  const bool has_long_planes =
      !filter.is_matrices() && element_count(spatial) >= least_plane_pixels;
  // The filter times the planes has the same terms in the same order, and transposes nothing.
  if (has_long_planes && pointwise && !bias && x.is_contiguous()) {
    const Tensor planes = reshape(x, x.shape().first(2) + Dims{element_count(spatial)});
    return epilogue.apply(
        reshape(matmul(flatten(weights, 1), planes, x.dtype(), {}, memory), shape));
  }
  if (has_long_planes && suits_planes(weights, groups) && x.size() > 0 && weights.size() > 0) {
    Tensor out = allocate_in(memory, x.dtype(), shape);
    conv_planes(x, weights, wide_bias, window, groups, out);
    return epilogue.apply(std::move(out));
  }
  // The depthwise kernel takes operands of one arithmetic type.
  if (is_depthwise(filter, groups) && (filter.dtype() != x.dtype() || x.dtype() == DType::f16))
    return epilogue.apply(convert(conv(widen(x), widen(weights), bias, window, groups), x.dtype()));

  if (x.shape(1) == 0 || element_count(shape) == 0) {
    const Tensor addend = convert(bias ? bias : scalar(0, x.dtype()), x.dtype());
    const Dims pixels = Dims{x.shape(0)} + spatial;
    return epilogue.apply(copy(addend.broadcast_to(pixels + Dims{shape[1]})).move_axis(-1, 1));
  }

  const Tensor in = channels_last(x);
  const Tensor right =
      filter.is_matrices() ? weights : as_right_operand(filter_matrices(weights, groups));
  const int last = in.rank() - 1;
  // Passes `start` the primitive that writes `out`.
  const auto convolve = [&](const Tensor& out, const auto& start) {
    if (!pointwise) return start(primitive::Conv{in, right, wide_bias, out, window});
    return start(primitive::Matmul{flatten(in, last), is_packed(right) ? right : right.at(0, 0),
                                   wide_bias, flatten(out, last)});
  };
  const Fusion fusion(epilogue, x.dtype(), shape, last, true);
  if (fusion && convolve(fusion.out(), [&](const auto& work) { return fusion.try_launch(work); }))
    return fusion.out().move_axis(-1, 1);

  const Tensor out = allocate_in(memory ? memory.move_axis(1, -1) : memory, x.dtype(),
                                 Dims{x.shape(0)} + spatial + Dims{filter.shape(0)});
  convolve(out, [](const auto& work) { launch(work); });
  return epilogue.apply(out.move_axis(-1, 1));
}

bool packs_as_matrices(const Tensor& filter, std::int64_t groups) {
  check_groups(filter, groups);
  return filter.dtype() == DType::bf16 && filter.size() > 0 && !is_depthwise(filter, groups) &&
         !suits_planes(filter, groups);
}

Tensor pack_filter(const Tensor& filter, std::int64_t groups) {
  if (packs_as_matrices(filter, groups))
    return pack_weights(filter_matrices(filter, groups), false);
  // The order of the elements in which filter_matrices needs no copy.
  return is_depthwise(filter, groups) ? contiguous(filter.move_axis(0, -1)).move_axis(-1, 0)
                                      : channels_last(filter).move_axis(-1, 1);
}

Tensor pool(Op op, const Tensor& x, const Window& window) {
  const Dims spatial = window_positions(window, x);
  // A maximum can be taken one axis at a time, with all later axes for its channels.
  constexpr std::int64_t few_channels = 16;
  if (op == Op::maximum && spatial.size() > 1 && x.shape(1) < few_channels && x.size() > 0) {
    Tensor y = x;
    for (int axis = 0; axis < spatial.size(); ++axis) {
      Dims shape = y.shape();
      const Tensor lines = reshape(y, {element_count(shape.first(2 + axis)), shape[2 + axis],
                                       element_count(shape.from(3 + axis))});
      const Window along{{window.size[axis]},
                         {window.strides[axis]},
                         {window.dilations[axis]},
                         {window.pads_before[axis]},
                         {window.pads_after[axis]}};
      shape[2 + axis] = spatial[axis];
      y = reshape(pool(op, lines.move_axis(2, 1), along).move_axis(1, 2), shape);
    }
    return y;
  }
  const Tensor in = channels_last(to_arithmetic(x));
  const Tensor out = allocate(op == Op::add ? accumulator_type(x.dtype()) : in.dtype(),
                              Dims{x.shape(0)} + spatial + Dims{x.shape(1)});
  if (out.size() > 0) launch(primitive::Pool{op, in, out, window});
  return (op == Op::add ? out : convert(out, x.dtype())).move_axis(-1, 1);
}

Tensor positions_of_maxima(const Tensor& x, const Tensor& maxima, const Window& window,
                           const Dims& strides) {
  const ContextScope scope(on_cpu());
  const Tensor tops = channels_last(to_arithmetic(to_host(maxima)));
  const Tensor taps = Tensor::empty(DType::i32, tops.shape());
  launch_into(taps,
              primitive::FindMaxima{channels_last(to_arithmetic(to_host(x))), tops, taps, window});

  // `sums`, with a new last axis of `count` steps.
  const auto extended = [](const Tensor& sums, std::int64_t count, std::int64_t start,
                           std::int64_t step) {
    return map([](Expr sum, Expr i, Expr a, Expr b) { return sum + (a + i * b); },
               sums.unsqueeze(-1), arange(count), from_ints(Dims{start}), from_ints(Dims{step}));
  };
  Tensor corners = scalar(0, DType::i64);
  Tensor offsets = corners;
  for (const int axis : {0, 1}) corners = extended(corners, x.shape(axis), 0, strides[axis]);
  for (int axis = 0; axis < window.size.size(); ++axis) {
    const std::int64_t stride = strides[2 + axis];
    corners = extended(corners, maxima.shape(2 + axis), -window.pads_before[axis] * stride,
                       window.strides[axis] * stride);
    offsets = extended(offsets, window.size[axis], 0, window.dilations[axis] * stride);
  }
  const Tensor found = contiguous(taps.move_axis(-1, 1));
  return map([](Expr corner, Expr offset,
                Expr tap) { return select(tap < 0.0, corner.constant(-1), corner + offset); },
             corners, gather(reshape(offsets, {offsets.size()}), found, 0), found);
}

}  // namespace anybf16::ops
