// Operators that read an image between its pixels, at places that a tensor gives.
#include <vector>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "frontends/onnx/operators/window.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/sampling.hpp"

namespace anybf16::onnx_import {
namespace {

using ops::Sampling;

void grid_sample(Builder& n) {
  const Sampling how{n.version() < 20
                         ? n.choice<Sampling::Mode>("mode", {"bilinear", "nearest", "bicubic"})
                         : n.choice<Sampling::Mode>("mode", {"linear", "nearest", "cubic"}),
                     n.choice<Sampling::Padding>("padding_mode", {"zeros", "border", "reflection"}),
                     n.flag("align_corners")};
  n.compute(same_rank([how](const Call& in) {
    const Tensor x = is_float(in[0].dtype()) ? in[0] : ops::convert(in[0], DType::f64);
    const Tensor& grid = in[1];
    const int axes = x.rank() - 2;
    require(axes > 0 && grid.rank() == x.rank() && grid.shape(0) == x.shape(0) &&
                grid.shape(-1) == axes,
            "grid {} does not suit {}", grid, in[0]);
    std::vector<Tensor> coordinates;
    for (int axis = 0; axis < axes; ++axis) {
      const auto extent = static_cast<double>(x.shape(2 + axis));
      const auto in_pixels = [&](Expr given) {
        const Expr from_start = cast(given, accumulator_type(x.dtype())) + 1.0;
        return how.align_corners ? from_start * ((extent - 1) / 2)
                                 : (from_start * extent - 1.0) * 0.5;
      };
      coordinates.push_back(ops::flatten(ops::map(in_pixels, grid.at(-1, axes - 1 - axis)), 1));
    }
    const Tensor points =
        ops::convert(ops::sample_images(x.move_axis(1, -1), coordinates, how), in[0].dtype());
    return ops::reshape(points, grid.shape().first(1 + axes) + Dims{x.shape(1)}).move_axis(-1, 1);
  }));
}

/// For each spatial axis, where the shifted taps lie: [batch * offset groups, positions * taps].
std::vector<Tensor> shifted_taps(const Tensor& offsets, const ops::Window& window,
                                 const Dims& positions, std::int64_t items, DType wide) {
  const int axes = positions.size();
  const Tensor shifts = ops::reshape(offsets, Dims{items} + window.size + Dims{axes} + positions);
  std::vector<Tensor> coordinates;
  for (int axis = 0; axis < axes; ++axis) {
    const auto counting = [&](std::int64_t extent, int later_axes) {
      return ops::reshape(ops::convert(ops::arange(extent), wide),
                          Dims{extent} + Dims::filled(later_axes, 1));
    };
    const auto place = [&](Expr shift, Expr tap, Expr position) {
      return position * static_cast<double>(window.strides[axis]) -
             static_cast<double>(window.pads_before[axis]) +
             tap * static_cast<double>(window.dilations[axis]) + cast(shift, wide);
    };
    const Tensor by_tap =
        ops::map(place, shifts.at(1 + axes, axis), counting(window.size[axis], 2 * axes - 1 - axis),
                 counting(positions[axis], axes - 1 - axis));
    coordinates.push_back(ops::flatten(
        ops::reshape(by_tap, {items, element_count(window.size), element_count(positions)})
            .move_axis(1, 2),
        1));
  }
  return coordinates;
}

void deform_conv(Builder& n) {
  n.compute(
      same_rank([attributes = window_of(n), groups = n.find<std::int64_t>("group").value_or(1),
                 offset_groups = n.find<std::int64_t>("offset_group").value_or(1)](const Call& in) {
        const Tensor& x = in[0];
        const ops::Filter filter(in[1]);
        const ops::Window window = attributes->padded(x, &filter);
        ops::check_filter(x, filter, window, groups);
        const Dims positions = ops::window_positions(window, x);
        const std::int64_t batch = x.shape(0);
        const std::int64_t taps = element_count(window.size);
        const std::int64_t pixels = element_count(positions);
        require(is_float(x.dtype()) && offset_groups > 0 && x.shape(1) % offset_groups == 0,
                "{} does not have {} groups of floats", x, offset_groups);
        require(in[2].shape() == Dims{batch, offset_groups * taps * positions.size()} + positions &&
                    (!in[4] || in[4].shape() == Dims{batch, offset_groups * taps} + positions),
                "the offsets or the mask do not suit {} positions of a window of {}", positions,
                window.size);

        const DType wide = accumulator_type(x.dtype());
        const std::int64_t items = element_count({batch, offset_groups});
        const std::int64_t channels = x.shape(1) / offset_groups;
        const Tensor images =
            ops::reshape(x, Dims{items, channels} + x.shape().from(2)).move_axis(1, -1);
        Tensor samples = ops::reshape(
            ops::sample_images(images, shifted_taps(in[2], window, positions, items, wide), {}),
            {batch, offset_groups, pixels, taps, channels});
        if (in[4]) {
          samples = ops::map(
              [&](Expr v, Expr weight) { return v * cast(weight, wide); }, samples,
              ops::reshape(in[4], {batch, offset_groups, taps, pixels, 1}).move_axis(2, 3));
        }
        // As in any convolution, a sum takes the channels of one tap after another.
        const std::int64_t terms = element_count(filter.shape().from(1));
        const Tensor by_group =
            ops::reshape(samples.move_axis(1, 3), {batch, pixels, taps, groups, filter.shape(1)})
                .move_axis(3, 0);
        const Tensor sums = ops::matmul(
            ops::reshape(by_group, {groups, batch * pixels, terms}),
            ops::reshape(in[1].move_axis(1, -1), {groups, filter.shape(0) / groups, terms})
                .move_axis(1, 2),
            wide);
        const Tensor bias =
            in[3] ? ops::as_bias(in[3], filter.shape(0), wide) : ops::scalar(-0.0, wide);
        return ops::map([&](Expr sum, Expr b) { return cast(sum + b, x.dtype()); },
                        ops::reshape(sums.move_axis(0, 1),
                                     Dims{batch} + positions + Dims{filter.shape(0)}),
                        bias)
            .move_axis(-1, 1);
      }));
}

}  // namespace

Operators sampling_operators() {
  static constexpr Operator rows[] = {
      {"DeformConv", 19, deform_conv},
      {"GridSample", 16, grid_sample},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
