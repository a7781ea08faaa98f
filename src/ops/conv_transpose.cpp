// Transposed convolution. One product gives what each pixel contributes through each tap of the
// window, and those patches are added to the result where they fall.
#include "ops/conv_transpose.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/pieces.hpp"

namespace anybf16::ops {
namespace {

/// A piece of the input has patches of about this many elements, which stay in cache.
constexpr std::int64_t piece_elements = 128 << 10;
/// But it has this many pixels at least, since each piece reads the whole filter.
constexpr std::int64_t least_piece_pixels = 192;

/// Too few channels to fill a vector.
constexpr std::int64_t few_channels = 8;

/// Whether pixels lie side by side in the patches and the sums, and not output channels.
bool goes_by_planes(const Filter& filter, std::int64_t groups) {
  return groups * filter.shape(1) < few_channels;
}

/// [groups, channels of a group, window size..., out channels of a group].
Tensor taps_first(const Tensor& filter, std::int64_t groups) {
  return reshape(filter, Dims{groups, filter.shape(0) / groups} + filter.shape().from(1))
      .move_axis(2, -1);
}

/// The same with the last axes as one: the right operands of the products.
Tensor filter_matrices(const Tensor& filter, std::int64_t groups) {
  const std::int64_t k = filter.shape(0) / groups;
  const std::int64_t n = element_count(filter.shape().from(1));
  return reshape(taps_first(filter, groups), {groups, k, n});
}

/// What each pixel of `x`, which is [batch, spatial..., channels], contributes through each tap:
/// [batch, spatial..., window size..., groups, out channels of a group], in the accumulator type.
Tensor patches_of(const Tensor& x, const Tensor& matrices, const Window& window, bool by_planes) {
  const std::int64_t groups = matrices.shape(0);
  const Dims pixels = x.shape().first(x.rank() - 1);
  const std::int64_t taps = element_count(window.size);
  const std::int64_t outputs = matrices.shape(2) / taps;
  const DType wide = accumulator_type(x.dtype());
  if (by_planes) {
    const Tensor planes = reshape(
        x.move_axis(-1, 1), {x.shape(0), groups, matrices.shape(1), element_count(pixels.from(1))});
    const Tensor products = matmul(matrices.move_axis(1, 2), planes, wide).transpose({0, 3, 1, 2});
    return reshape(products, pixels + Dims{groups} + window.size + Dims{outputs})
        .move_axis(pixels.size(), -2);
  }
  const Tensor rows = reshape(x, {element_count(pixels), groups, matrices.shape(1)});
  if (matrices.shape(1) == 1) {  // Sums of one term need no product kernel.
    const Tensor weights = contiguous(reshape(matrices, {groups, taps, outputs}).move_axis(0, 1));
    const Tensor repeated = contiguous(rows.broadcast_to({rows.shape(0), groups, outputs}));
    return reshape(
        map([](Expr v, Expr w) { return widen(v) * widen(w); }, repeated.unsqueeze(1), weights),
        pixels + window.size + Dims{groups, outputs});
  }
  const Tensor products = matmul(rows.move_axis(1, 0), matrices, wide);
  const Tensor patches =
      reshape(products, Dims{groups} + pixels + window.size + Dims{outputs}).move_axis(0, -2);
  return outputs < few_channels ? contiguous(patches) : patches;
}

/// Adds `patches` to the [batch, spatial..., groups, out channels of a group] that start at `sums`.
///
/// Along an axis, tap t of pixel i falls at i * stride + t * dilation. So no two patches meet
/// within a block of stride / gcd(stride, dilation) taps, and such a block is added in one step.
/// Each sum gets its terms in the row-major order of the taps.
void add_patches(const Tensor& patches, const Window& window, const Tensor& sums) {
  const int axes = window.size.size();
  const Program add =
      make_program([](Expr a, Expr b) { return a + b; }, sums.dtype(), sums.dtype());
  Dims block = window.size;
  Dims strides = sums.strides().first(1 + axes);
  for (int axis = 0; axis < axes; ++axis) {
    block[axis] = window.strides[axis] / std::gcd(window.strides[axis], window.dilations[axis]);
    strides.push_back(sums.stride(1 + axis) * window.dilations[axis]);
    strides[1 + axis] *= window.strides[axis];
  }
  const Tensor places = sums.as_strided(patches.shape(), strides + sums.strides().from(1 + axes));

  for (Dims first = Dims::filled(axes, 0); first[0] < window.size[0];) {
    const auto block_of = [&](Tensor x) {
      for (int axis = 0; axis < axes; ++axis) {
        x = x.slice(1 + axes + axis, first[axis],
                    std::min(block[axis], window.size[axis] - first[axis]));
      }
      return x;
    };
    const Tensor target = block_of(places);
    const Tensor terms = block_of(patches);
    evaluate_into(add, std::array{&target, &terms}, target);
    Interruptible::poll();
    int axis = axes - 1;
    while ((first[axis] += block[axis]) >= window.size[axis] && axis > 0) first[axis--] = 0;
  }
}

/// Does both steps on pieces of `x`. A sum's earlier taps come from later pixels, and the pieces
/// come last first, so the order of its terms does not depend on them.
void add_in_pieces(const Tensor& x, const Tensor& matrices, const Window& window, bool by_planes,
                   const Tensor& sums) {
  const std::int64_t pixels =
      std::max(least_piece_pixels, piece_elements / (matrices.shape(0) * matrices.shape(2)));
  const Dims axes = Dims::range(0, x.rank() - 1);
  for_each_piece(x.shape().first(axes.size()), pixels, [&](const Piece& piece) {
    Tensor corner = sums.slice(0, piece.first[0], 1);
    for (int axis = 1; axis < axes.size(); ++axis)
      corner = corner.slice(axis, piece.first[axis] * window.strides[axis - 1], 1);
    add_patches(patches_of(piece.of(x, axes), matrices, window, by_planes), window, corner);
  });
}

}  // namespace

Tensor conv_transpose(const Tensor& x, const Filter& filter, const Tensor& bias,
                      const Window& window, std::int64_t groups) {
  check_groups(filter, groups);
  check_window(window, x);
  require(x.rank() == filter.rank() && x.shape(1) == filter.shape(0) &&
              window.size == filter.shape().from(2) && element_count(x.shape().from(2)) > 0,
          "filter {} does not suit {} with a window of {}", filter, x, window.size);
  require(is_float(x.dtype()), "convolution is not defined for {}", x.dtype());
  const Tensor& weights = filter.weights();
  require_contractible(x, weights, x.dtype());

  if (primitive::is_pointwise(window)) {  // No patches overlap: this is a plain convolution.
    const Tensor swapped = taps_first(weights, groups).move_axis(-1, 1);
    return conv(
        x, reshape(swapped, Dims{groups * filter.shape(1), filter.shape(0) / groups} + window.size),
        bias, window, groups);
  }

  // The sums cover the full result, and as much around it as negative pads add.
  const int axes = window.size.size();
  const auto beyond = [](std::int64_t pad) { return std::max<std::int64_t>(-pad, 0); };
  Dims extents;
  Dims covered;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t before = window.pads_before[axis];
    const std::int64_t after = window.pads_after[axis];
    const std::int64_t full = element_count({x.shape(2 + axis) - 1, window.strides[axis]}) +
                              element_count({span_of(window, axis)});
    require(full > before + after, "pads {} and {} leave nothing of the result", window.pads_before,
            window.pads_after);
    extents.push_back(full - before - after);
    covered.push_back(beyond(before) + full + beyond(after));
  }
  const bool by_planes = goes_by_planes(filter, groups);
  const Dims batch{x.shape(0)};
  const Dims outputs{groups, filter.shape(1)};
  Tensor sums = copy(full(by_planes ? batch + outputs + covered : batch + covered + outputs, 0,
                          accumulator_type(x.dtype())));
  if (by_planes) sums = sums.move_axis(1, -1).move_axis(1, -1);
  Tensor from_origin = sums;
  Tensor kept = sums;
  for (int axis = 0; axis < axes; ++axis) {
    const std::int64_t origin = beyond(window.pads_before[axis]);
    from_origin = from_origin.slice(1 + axis, origin, covered[axis] - origin);
    kept = kept.slice(1 + axis, origin + window.pads_before[axis], extents[axis]);
  }
  if (x.size() > 0 && sums.size() > 0)
    add_in_pieces(x.move_axis(1, -1),
                  filter.is_matrices() ? weights : filter_matrices(weights, groups), window,
                  by_planes, from_origin);

  const std::int64_t channels = element_count({groups, filter.shape(1)});
  kept = reshape(kept, kept.shape().first(1 + axes) + Dims{channels}).move_axis(-1, 1);
  // The sums start at +0, so none is -0, and adding a bias of zero changes nothing.
  const Tensor addend =
      bias ? reshape(as_bias(bias, channels, x.dtype()), Dims{channels} + Dims::filled(axes, 1))
           : scalar(0, sums.dtype());
  return map([&](Expr sum, Expr b) { return cast(sum + b, x.dtype()); }, kept, addend);
}

bool packs_transposed_as_matrices(const Tensor& filter, std::int64_t groups) {
  check_groups(filter, groups);
  return filter.dtype() == DType::bf16 && element_count(filter.shape().from(2)) > 1 &&
         groups == 1 && filter.shape(0) > 1 && !goes_by_planes(filter, groups);
}

Tensor pack_transposed_filter(const Tensor& filter, std::int64_t groups) {
  if (packs_transposed_as_matrices(filter, groups))
    return pack_weights(filter_matrices(filter, groups), false);
  if (element_count(filter.shape().from(2)) == 1) return filter;
  // The order of the elements in which filter_matrices needs no copy.
  return contiguous(filter.move_axis(1, -1)).move_axis(-1, 1);
}

}  // namespace anybf16::ops
