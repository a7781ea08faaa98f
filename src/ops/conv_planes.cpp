#include "ops/conv_planes.hpp"

#include <array>

#include "core/element.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/pieces.hpp"

namespace anybf16::ops {
namespace {

/// The windows and the sums of a piece have about this many elements.
constexpr std::int64_t plane_piece_elements = 96 << 10;
constexpr std::int64_t least_plane_pixels = 256;

/// [batch, groups, window size..., channels of a group, positions...].
Tensor windows_of(const Tensor& x, const Window& window, std::int64_t groups,
                  const Dims& positions) {
  const Tensor padded =
      contiguous(pad(x, Dims{0, 0} + window.pads_before, Dims{0, 0} + window.pads_after));
  const std::int64_t channels = x.shape(1) / groups;
  Dims tap_strides = padded.strides().from(2);
  Dims position_strides = tap_strides;
  for (int axis = 0; axis < positions.size(); ++axis) {
    tap_strides[axis] *= window.dilations[axis];
    position_strides[axis] *= window.strides[axis];
  }
  return padded.as_strided(Dims{x.shape(0), groups} + window.size + Dims{channels} + positions,
                           Dims{padded.stride(0), channels * padded.stride(1)} + tap_strides +
                               Dims{padded.stride(1)} + position_strides);
}

/// [groups, outputs, terms] times the windows at [batch, groups, positions...] `extents`.
Tensor multiply_windows(const Tensor& weights, const Tensor& windows, const Dims& extents,
                        DType dtype) {
  constexpr std::int64_t few_outputs = 4;
  constexpr std::int64_t long_row = 48;
  const std::int64_t terms = weights.shape(2);
  if (extents.size() != 4 || weights.shape(1) > few_outputs || extents[3] < long_row ||
      terms < long_row) {
    return matmul(weights,
                  reshape(windows, extents.first(2) + Dims{terms, element_count(extents.from(2))}),
                  dtype);
  }
  // Moving the windows between cores would take longer than multiplying them. With a product for
  // each row of pixels, a thread multiplies the windows that it has gathered.
  const Tensor by_row =
      reshape(windows.move_axis(-2, 2), extents.first(3) + Dims{terms, extents[3]});
  return matmul(weights.unsqueeze(1), by_row, dtype).move_axis(2, 3);
}

}  // namespace

bool suits_planes(const Tensor& filter, std::int64_t groups) {
  constexpr std::int64_t few = 8;
  const std::int64_t outputs = filter.shape(0) / groups;
  const std::int64_t terms = element_count(filter.shape().from(1));
  if (2 * filter.rank() - 1 > max_rank) return false;  // The windows would have too many axes.
  // A depthwise convolution has a kernel of its own, with groups side by side.
  if (outputs == 1 && filter.shape(1) == 1) return groups < few;
  // Gathering the windows of a few channels for the Conv primitive takes many small copies.
  return outputs <= (filter.shape(1) < few ? 3 * few : few) || terms < 2 * few;
}

void conv_planes(const Tensor& x, const Tensor& filter, const Tensor& bias, const Window& window,
                 std::int64_t groups, const Tensor& out) {
  const Dims positions = out.shape().from(2);
  const std::int64_t outputs = filter.shape(0) / groups;
  const std::int64_t terms = element_count(filter.shape().from(1));
  const Tensor windows = windows_of(x, window, groups, positions);
  const Tensor weights = reshape(filter.move_axis(1, -1), {groups, outputs, terms});
  const Tensor results = reshape(out, Dims{x.shape(0), groups, outputs} + positions);
  const DType wide = accumulator_type(out.dtype());
  const Program add_bias =
      make_program([&](Expr sum, Expr b) { return cast(sum + b, out.dtype()); }, wide, wide);

  const auto cut_axes = [&](const Tensor& t) {
    return Dims{0, 1} + Dims::range(t.rank() - positions.size(), t.rank());
  };
  const std::int64_t pixels =
      std::max(least_plane_pixels, plane_piece_elements / (terms + outputs));
  for_each_piece(Dims{x.shape(0), groups} + positions, pixels, [&](const Piece& piece) {
    const auto own_groups = [&](const Tensor& t) {
      return t.slice(0, piece.first[1], piece.extents[1]);
    };
    const Tensor target = piece.of(results, cut_axes(results));
    const Tensor sums =
        reshape(multiply_windows(own_groups(weights), piece.of(windows, cut_axes(windows)),
                                 piece.extents, bias ? wide : out.dtype()),
                target.shape());
    if (!bias) return copy_into(sums, target);
    const Tensor addends =
        own_groups(reshape(bias, Dims{groups, outputs} + Dims::filled(positions.size(), 1)));
    evaluate_into(add_bias, std::array{&sums, &addends}, target);
  });
}

}  // namespace anybf16::ops
