#include "ops/sampling.hpp"

#include "core/element.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/pieces.hpp"

namespace anybf16::ops {
namespace {

/// Moves a position into an axis of `extent` pixels, unless zeros lie outside it.
Expr folded_in(Expr x, std::int64_t extent, const Sampling& how) {
  if (how.padding == Sampling::Padding::zeros) return x;
  const auto last = static_cast<double>(extent - 1);
  if (how.padding == Sampling::Padding::reflection && extent > 1) {
    const double low = how.align_corners ? 0 : -0.5;
    const double span = last - 2 * low;
    const Expr distance = abs(x - low);
    const Expr phase = distance - floor(distance / (2 * span)) * (2 * span);
    x = select(phase <= span, phase, 2 * span - phase) + low;
  }
  return minimum(maximum(x, 0.0), last);
}

/// Keys's cubic, with the constant that PyTorch and OpenCV use.
Expr cubic_weight(Expr distance) {
  constexpr double a = -0.75;
  const Expr near = ((distance * (a + 2) - (a + 3)) * distance) * distance + 1.0;
  const Expr far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a;
  return select(distance <= 1.0, near, far);
}

/// The pixels that each point is a sum of, as [taps, items, points]. A pixel outside its image is
/// -1.
struct Taps {
  Tensor pixels;
  Tensor weights;
};

/// Each of `before`, with each tap along one more axis.
Taps with_axis(const Taps& before, const Tensor& coordinates, std::int64_t extent,
               const Sampling& how) {
  using Mode = Sampling::Mode;
  const DType wide = coordinates.dtype();
  const std::vector<double> steps = how.mode == Mode::cubic    ? std::vector<double>{-1, 0, 1, 2}
                                    : how.mode == Mode::linear ? std::vector<double>{0, 1}
                                                               : std::vector<double>{0};
  const Tensor offsets = reshape(convert(from_doubles(steps), wide), {std::ssize(steps), 1, 1});
  const auto pixel = [&](Expr x, Expr offset) {
    const Expr at = how.mode == Mode::nearest ? rint(folded_in(x, extent, how)) + offset
                                              : folded_in(floor(x) + offset, extent, how);
    return cast(select((at >= 0.0) & (at < static_cast<double>(extent)), at, at.constant(-1)),
                DType::i32);
  };
  const auto weight = [&](Expr x, Expr offset) {
    const Expr distance = abs(x - floor(x) - offset);
    return how.mode == Mode::nearest  ? offset + 1.0
           : how.mode == Mode::linear ? 1.0 - distance
                                      : cubic_weight(distance);
  };
  const auto join = [&](Expr outer, Expr inner) {
    return select(minimum(outer, inner) < 0.0, inner.constant(-1),
                  outer * static_cast<double>(extent) + inner);
  };
  const Tensor pixels = map(join, before.pixels.unsqueeze(1), map(pixel, coordinates, offsets));
  const Tensor weights =
      map([](Expr a, Expr b) { return a * b; }, before.weights.unsqueeze(1),
          map(weight, coordinates, offsets).broadcast_to(pixels.shape().from(1)));
  const Dims shape = Dims{pixels.shape(0) * pixels.shape(1)} + coordinates.shape();
  return {reshape(pixels, shape), reshape(weights, shape)};
}

}  // namespace

Tensor mix_rows(const Tensor& table, const Tensor& rows, const Tensor& weights) {
  const Dims shape{rows.shape(0), table.shape(1)};
  if ((table.dtype() == DType::bf16 || table.dtype() == DType::f32) && rows.size() > 0 &&
      table.size() > 0 && current_backend().has_kernel<primitive::MixRows>()) {
    Tensor out = allocate(DType::f32, shape);
    launch(primitive::MixRows{contiguous(table).unsqueeze(0), contiguous(rows), contiguous(weights),
                              out.unsqueeze(0)});
    return out;
  }
  Tensor sum = full(shape, 0, weights.dtype());
  for (std::int64_t tap = 0; tap < rows.shape(1); ++tap) {
    sum = map([](Expr x, Expr weight, Expr so_far) { return fma(widen(x), weight, so_far); },
              gather(table, rows.at(1, tap), 0), weights.slice(1, tap, 1), sum);
    Interruptible::poll();
  }
  return sum;
}

Tensor sample_images(const Tensor& images, std::span<const Tensor> coordinates,
                     const Sampling& how) {
  constexpr std::int64_t points_in_cache = 8192;
  const DType wide = accumulator_type(images.dtype());
  const Dims points = coordinates[0].shape();
  const Dims shape = points + Dims{images.shape(-1)};
  if (images.size() == 0 || element_count(shape) == 0) return full(shape, 0, wide);

  // A last row of zeros stands for all that is outside.
  const std::int64_t count = images.size() / images.shape(-1);
  require(count < INT32_MAX, "{} has too many pixels to sample", images);
  const Tensor table = allocate(images.dtype(), {count + 1, images.shape(-1)});
  copy_into(images, reshape(table.slice(0, 0, count), images.shape()));
  copy_into(scalar(0, images.dtype()), table.at(0, count));

  Tensor out = allocate(wide, shape);
  const Tensor items = reshape(convert(arange(points[0]), DType::i32), {1, points[0], 1});
  for_each_piece(points, points_in_cache, [&](const Piece& piece) {
    Taps taps{piece.of(items, {1}), full({1, 1, 1}, 1, wide)};
    for (int axis = 1; const Tensor& along : coordinates)
      taps = with_axis(taps, piece.of(along, {0, 1}), images.shape(axis++), how);
    const auto row = [&](Expr pixel) {
      return cast(select(pixel < 0.0, pixel.constant(static_cast<double>(count)), pixel),
                  DType::i64);
    };
    const auto by_point = [](const Tensor& x) { return flatten(x, 1).move_axis(0, 1); };
    const Tensor own = piece.of(out, {0, 1});
    copy_into(reshape(mix_rows(table, by_point(map(row, taps.pixels)), by_point(taps.weights)),
                      own.shape()),
              own);
  });
  return out;
}

}  // namespace anybf16::ops
