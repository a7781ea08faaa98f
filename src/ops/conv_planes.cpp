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
    const Tensor columns =
        reshape(piece.of(windows, cut_axes(windows)),
                piece.extents.first(2) + Dims{terms, element_count(piece.extents.from(2))});
    const Tensor sums =
        reshape(matmul(own_groups(weights), columns, bias ? wide : out.dtype()), target.shape());
    if (!bias) return copy_into(sums, target);
    const Tensor addends =
        own_groups(reshape(bias, Dims{groups, outputs} + Dims::filled(positions.size(), 1)));
    evaluate_into(add_bias, std::array{&sums, &addends}, target);
  });
}

}  // namespace anybf16::ops
