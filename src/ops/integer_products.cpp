#include "ops/integer_products.hpp"

#include <algorithm>

#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/window.hpp"

namespace anybf16::ops {
namespace {

using primitive::IntegerMatmul;

/// bf16 holds each operand, and f32 each sum of this many products.
constexpr std::int64_t exact_terms = 256;

/// With zeros at the end of `axis`, up to a multiple of `multiple`.
Tensor padded_to(const Tensor& x, std::int64_t axis, std::int64_t multiple) {
  const Dims before = Dims::filled(x.rank(), 0);
  Dims after = before;
  after[x.resolve(axis)] = round_up(x.shape(axis), multiple) - x.shape(axis);
  return after == before ? x : pad(x, before, after);
}

/// For a device with no kernel for integers.
void multiply_as_floats(const IntegerMatmul& work) {
  const Tensor left = flatten(convert(work.left, DType::bf16), work.row_axes);
  const Tensor right = flatten(convert(work.right, DType::bf16).transpose({1, 3, 0, 2}), 2)
                           .slice(1, 0, work.out.shape(1));
  Tensor total = scalar(0, DType::i32);
  for (std::int64_t first = 0; first < left.shape(1); first += exact_terms) {
    const std::int64_t terms = std::min(exact_terms, left.shape(1) - first);
    total = map([](Expr so_far, Expr part) { return so_far + cast(part, DType::i32); }, total,
                matmul(left.slice(1, first, terms), right.slice(0, first, terms), DType::f32));
  }
  copy_into(total, work.out);
}

void multiply_integers(const IntegerMatmul& work) {
  if (work.out.size() == 0) return;
  if (work.left.size() == 0) return copy_into(scalar(0, DType::i32), work.out);
  if (!current_backend().try_launch(work)) multiply_as_floats(work);
  Interruptible::poll();
}

/// Matrix `index` of the first `batch_axes` axes.
Tensor matrix_at(Tensor x, int batch_axes, std::int64_t index) {
  for (int axis = batch_axes - 1; axis >= 0; --axis) {
    const std::int64_t extent = x.shape(axis);
    x = x.at(axis, index % extent);
    index /= extent;
  }
  return x;
}

/// With few channels to a group, most of each tile would be padding.
bool convolves_as_floats(const Dims& filter, std::int64_t groups) {
  return groups > 1 && filter[0] / groups < IntegerMatmul::panel_columns / 2 &&
         element_count(filter.from(1)) <= exact_terms;
}

}  // namespace

Tensor arrange_integer_matrix(const Tensor& b) {
  constexpr std::int64_t columns = IntegerMatmul::panel_columns;
  require(b.rank() >= 2, "expected a matrix, got {}", b);
  const Tensor whole = padded_to(padded_to(b, -1, columns), -2, 2);
  const Dims parts{whole.shape(-2) / 2, 2, whole.shape(-1) / columns, columns};
  return contiguous(reshape(whole, batch_of(b) + parts).move_axis(-3, -1).move_axis(-3, -4));
}

Tensor integer_matmul(const Tensor& a, const Tensor& arranged, const Dims& b_shape) {
  const int b_batch_axes = b_shape.size() - 2;
  require(a.rank() > 0 && a.shape(-1) == b_shape[b_batch_axes],
          "cannot multiply {} by {}: the inner extents differ", a.shape(), b_shape);
  if (a.rank() == 1) return integer_matmul(a.unsqueeze(0), arranged, b_shape).at(-2, 0);
  const Tensor left = contiguous(padded_to(a, -1, 2));
  const Dims batch = broadcast_shapes(batch_of(a), b_shape.first(b_batch_axes));
  Tensor out = allocate(DType::i32, batch + Dims{a.shape(-2), b_shape.back()});
  if (b_batch_axes == 0) {
    multiply_integers({flatten(left, a.rank() - 1), 1, arranged, flatten(out, a.rank() - 1)});
    return out;
  }
  const Tensor lefts = left.broadcast_to(batch + left.shape().from(a.rank() - 2));
  const Tensor rights = arranged.broadcast_to(batch + arranged.shape().from(b_batch_axes));
  for (std::int64_t i = 0; i < element_count(batch) && out.size() > 0; ++i) {
    const auto own = [&](const Tensor& x) { return matrix_at(x, batch.size(), i); };
    multiply_integers({own(lefts), 1, own(rights), own(out)});
  }
  return out;
}

Tensor arrange_integer_filter(const Tensor& filter, std::int64_t groups) {
  check_groups(filter, groups);
  if (convolves_as_floats(filter.shape(), groups)) return filter;
  const Tensor by_tap = flatten(padded_to(filter.move_axis(1, -1), -1, 2), 1);
  return arrange_integer_matrix(
      reshape(by_tap, {groups, filter.shape(0) / groups, by_tap.shape(1)}).move_axis(1, 2));
}

Tensor integer_conv(const Tensor& x, const Tensor& arranged, const Dims& filter_shape,
                    const primitive::Window& window, std::int64_t groups) {
  if (convolves_as_floats(filter_shape, groups))
    return convert(conv(convert(x, DType::f32), convert(arranged, DType::f32), {}, window, groups),
                   DType::i32);
  check_filter(x, full(filter_shape, 0, x.dtype()), window, groups);
  const Dims positions = window_positions(window, x);
  const int axes = positions.size();

  // [batch, spatial..., groups, channels of a group], with its pads.
  const Tensor pixels = x.move_axis(1, -1);
  const Tensor image = contiguous(
      pad(reshape(pixels, pixels.shape().first(1 + axes) + Dims{groups, filter_shape[1]}),
          Dims{0} + window.pads_before + Dims{0, 0},
          Dims{0} + window.pads_after + Dims{0, filter_shape[1] % 2}));
  const Dims shape = Dims{x.shape(0)} + positions + window.size + Dims{image.shape(-1)};
  Dims strides = Dims::filled(shape.size(), 1);
  strides[0] = image.stride(0);
  for (int axis = 0; axis < axes && image.size() > 0; ++axis) {
    strides[1 + axis] =
        image.stride(1 + axis) * std::min(window.strides[axis], image.shape(1 + axis));
    strides[1 + axes + axis] =
        image.stride(1 + axis) * std::min(window.dilations[axis], image.shape(1 + axis));
  }

  const Tensor out = allocate(DType::i32, shape.first(1 + axes) + Dims{filter_shape[0]});
  const std::int64_t columns = filter_shape[0] / groups;
  for (std::int64_t group = 0; group < groups && out.size() > 0; ++group) {
    multiply_integers({image.at(-2, group).as_strided(shape, strides), 1 + axes,
                       arranged.at(0, group),
                       flatten(out, 1 + axes).slice(1, group * columns, columns)});
  }
  return out.move_axis(-1, 1);
}

}  // namespace anybf16::ops
