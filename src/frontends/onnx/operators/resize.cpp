// Resize, one axis at a time: each new element is a weighted sum of a few gathered ones.
#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "core/element.hpp"
#include "core/host_memory.hpp"
#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/pieces.hpp"

namespace anybf16::onnx_import {
namespace {

enum class Mode { nearest, linear, cubic };
enum class Nearest { round_prefer_floor, round_prefer_ceil, floor, ceil };
enum class Policy { stretch, not_larger, not_smaller };
enum class Transform {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  tf_half_pixel_for_nn,
  tf_crop_and_resize
};

struct Settings {
  Mode mode;
  Nearest nearest = Nearest::floor;
  Transform transform = Transform::asymmetric;
  Policy policy = Policy::stretch;
  double cubic_a = 0;
  bool exclude_outside = false;
  bool antialias = false;
  double extrapolation = 0;
  std::optional<Dims> axes = {};
};

/// A scale as a fraction of whole numbers. A coordinate is then one division of exact numbers, and
/// falls on an element, or half way between two, just when it should.
struct Scale {
  double numerator;
  double denominator;

  double value() const { return numerator / denominator; }
};

/// The file has rounded the scale to f32. This is the simple fraction, such as 9/10 or 1/3, that
/// rounds to the same: the first such convergent of its continued fraction.
Scale fraction_for(double scale) {
  Scale earlier{0, 1};
  Scale fraction{1, 0};
  for (double rest = scale; rest > 0 && fraction.denominator < 0x1p24;) {
    const double whole = std::floor(rest);
    earlier = std::exchange(fraction, {whole * fraction.numerator + earlier.numerator,
                                       whole * fraction.denominator + earlier.denominator});
    if (convert<float>(fraction.value()) == scale) return fraction;
    rest = rest > whole ? 1 / (rest - whole) : 0;
  }
  return {scale, 1};
}

struct Axis {
  int index;
  std::int64_t old_extent;
  std::int64_t new_extent;
  Scale scale;
  double roi_start = 0;
  double roi_end = 1;
};

/// The old coordinate of new element `i`.
double source_of(const Settings& s, const Axis& axis, std::int64_t i) {
  const auto x = static_cast<double>(i);
  const auto old_extent = static_cast<double>(axis.old_extent);
  const auto new_extent = static_cast<double>(axis.new_extent);
  const auto [p, q] = axis.scale;
  const double centred = ((2 * x + 1) * q - p) / (2 * p);
  const double along = new_extent > 1 ? x * (old_extent - 1) / (new_extent - 1) : 0;
  switch (s.transform) {
    case Transform::half_pixel: return centred;
    case Transform::half_pixel_symmetric:
      return ((2 * x + 1 - new_extent) * q + (old_extent - 1) * p) / (2 * p);
    case Transform::pytorch_half_pixel: return new_extent > 1 ? centred : 0;
    case Transform::align_corners: return along;
    case Transform::asymmetric: return x * q / p;
    case Transform::tf_half_pixel_for_nn: return (2 * x + 1) * q / (2 * p);
    default:
      return axis.roi_start * (old_extent - 1) +
             (axis.roi_end - axis.roi_start) * (new_extent > 1 ? along : (old_extent - 1) / 2);
  }
}

double nearest_to(Nearest rule, double x) {
  switch (rule) {
    case Nearest::round_prefer_floor: return std::ceil(x - 0.5);
    case Nearest::round_prefer_ceil: return std::floor(x + 0.5);
    case Nearest::floor: return std::floor(x);
    default: return std::ceil(x);
  }
}

/// The filter at distance `d`: a triangle, or Keys' cubic.
double weight_at(const Settings& s, double d) {
  const double a = s.cubic_a;
  if (s.mode == Mode::linear) return std::max(1 - d, 0.0);
  if (d <= 1) return ((a + 2) * d - (a + 3)) * d * d + 1;
  return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

Tensor along(const Tensor& x, const Axis& axis, const Tensor& values) {
  return ops::reshape(values, values.shape() + Dims::filled(x.rank() - 1 - axis.index, 1));
}

/// The edges repeat outwards.
double inside(const Axis& axis, double coordinate) {
  return std::fmin(std::fmax(coordinate, 0.0), static_cast<double>(axis.old_extent - 1));
}

/// The elements at `coordinates`, which are whole numbers.
Tensor sample(const Tensor& x, const Axis& axis, std::vector<double> coordinates) {
  for (double& c : coordinates) c = inside(axis, c);
  // Each element the same number of times over, as in most upsampling, needs no indices.
  const std::int64_t times = axis.new_extent / axis.old_extent;
  bool repeats = x.rank() < max_rank && times * axis.old_extent == axis.new_extent;
  for (std::int64_t i = 0; i < axis.new_extent && repeats; ++i) {
    const std::int64_t source = i / times;
    repeats = coordinates[i] == static_cast<double>(source);
  }
  if (repeats) {
    Dims shape = x.shape();
    shape.insert(axis.index + 1, times);
    const Tensor repeated = x.unsqueeze(axis.index + 1).broadcast_to(shape);
    shape.erase(axis.index + 1);
    shape[axis.index] = axis.new_extent;
    return ops::reshape(repeated, shape);
  }
  return ops::gather(x, ops::convert(ops::from_doubles(coordinates), DType::i64), axis.index);
}

/// Whether one kernel takes all the taps. Otherwise each is a pass over the result.
bool can_mix_rows(const Tensor& x, const Axis& axis, std::int64_t taps) {
  constexpr std::int64_t least_row = 8;
  constexpr std::int64_t most_weights = 1 << 20;
  return (x.dtype() == DType::bf16 || x.dtype() == DType::f32) && x.size() > 0 &&
         axis.new_extent > 0 && element_count(x.shape().from(axis.index + 1)) >= least_row &&
         taps <= most_weights / axis.new_extent &&
         ops::current_backend().has_kernel<primitive::MixRows>();
}

/// `rows` and `weights` have the taps of each new element in turn.
Tensor mix_rows(const Tensor& x, const Axis& axis, const Tensor& rows, const Tensor& weights) {
  const Dims before = x.shape().first(axis.index);
  const Dims after = x.shape().from(axis.index + 1);
  const auto as_rows = [&](const Tensor& t) {
    return ops::reshape(t, {element_count(before), t.shape(axis.index), element_count(after)});
  };
  const Dims by_element{axis.new_extent, rows.size() / axis.new_extent};
  Tensor out = ops::allocate(DType::f32, before + Dims{axis.new_extent} + after);
  ops::launch(primitive::MixRows{as_rows(ops::contiguous(x)), ops::reshape(rows, by_element),
                                 ops::reshape(weights, by_element), as_rows(out)});
  return out;
}

Tensor interpolate(const Settings& s, const Tensor& x, const Axis& axis,
                   const std::vector<double>& sources) {
  // Each tap of the last axis would be gathered element by element, and of the first, as a row.
  if (axis.index == x.rank() - 1 && x.size() >= 16 * axis.old_extent) {
    Axis first = axis;
    first.index = 0;
    return interpolate(s, ops::contiguous(x.move_axis(-1, 0)), first, sources).move_axis(0, -1);
  }
  // Antialiasing stretches the filter by as much as the axis shrinks.
  const double squeeze = s.antialias ? std::min(axis.scale.value(), 1.0) : 1;
  const auto reach =
      static_cast<std::int64_t>(std::ceil((s.mode == Mode::linear ? 1 : 2) / squeeze));
  const auto tap_of = [&](double source, std::int64_t tap) {
    const double at = std::floor(source) + static_cast<double>(tap);
    const bool excluded =
        s.exclude_outside && (at < 0 || at >= static_cast<double>(axis.old_extent));
    return std::pair{at, excluded ? 0 : weight_at(s, std::abs(at - source) * squeeze)};
  };
  std::vector<double> totals(sources.size());
  for (std::int64_t tap = 1 - reach; tap <= reach; ++tap) {
    for (std::size_t i = 0; i < sources.size(); ++i) totals[i] += tap_of(sources[i], tap).second;
  }

  const DType working = is_float(x.dtype()) && x.dtype() != DType::f64 ? DType::f32 : DType::f64;
  if (can_mix_rows(x, axis, 2 * reach)) {
    std::vector<std::int64_t> rows;
    std::vector<double> shares;
    for (std::size_t i = 0; i < sources.size(); ++i) {
      for (std::int64_t tap = 1 - reach; tap <= reach; ++tap) {
        const auto [at, weight] = tap_of(sources[i], tap);
        rows.push_back(static_cast<std::int64_t>(inside(axis, at)));
        shares.push_back(weight / totals[i]);
      }
    }
    return mix_rows(x, axis, ops::from_ints(rows),
                    ops::convert(ops::from_doubles(shares), DType::f32));
  }
  Tensor sum = ops::scalar(0, working);
  std::vector<double> coordinates(sources.size());
  std::vector<double> weights(sources.size());
  for (std::int64_t tap = 1 - reach; tap <= reach; ++tap) {
    for (std::size_t i = 0; i < sources.size(); ++i) {
      std::tie(coordinates[i], weights[i]) = tap_of(sources[i], tap);
      weights[i] /= totals[i];
    }
    sum = ops::map([&](Expr v, Expr w,
                       Expr so_far) { return fma(cast(v, working), cast(w, working), so_far); },
                   sample(x, axis, coordinates), along(x, axis, ops::from_doubles(weights)), sum);
  }
  return sum;
}

std::vector<Axis> plan_axes(const Settings& s, const Tensor& x, const Tensor& roi,
                            const Tensor& scales, const Tensor& sizes) {
  const Dims indices = resolve_axes(s.axes.value_or(Dims::range(0, x.rank())), x.rank());
  const bool by_size = sizes && sizes.size() > 0;
  require(by_size || scales, "the scales or the sizes must be given");
  const std::vector<double> given = ops::to_doubles(by_size ? sizes : scales);
  require(std::ssize(given) == indices.size(), "there are {} scales or sizes for {} axes",
          given.size(), indices.size());
  std::vector<Scale> ratios;
  ratios.reserve(indices.size());
  for (int i = 0; i < indices.size(); ++i) {
    ratios.push_back(by_size ? Scale{given[i], static_cast<double>(x.shape(indices[i]))}
                             : fraction_for(given[i]));
  }
  if (by_size && s.policy != Policy::stretch) {
    std::ranges::fill(ratios, s.policy == Policy::not_larger
                                  ? std::ranges::min(ratios, {}, &Scale::value)
                                  : std::ranges::max(ratios, {}, &Scale::value));
  }

  std::vector<Axis> axes;
  for (int i = 0; i < indices.size(); ++i) {
    const std::int64_t extent = x.shape(indices[i]);
    const auto old_extent = static_cast<double>(extent);
    // PyTorch truncates the product with the scale in f64, and its exports expect that extent.
    const double exact = extent == 0 ? 0
                         : by_size   ? old_extent * ratios[i].numerator / ratios[i].denominator
                                     : old_extent * ratios[i].value();
    require(exact >= 0 && exact < 0x1p31 && (extent > 0 || !by_size || given[i] == 0),
            "axis {} of {} cannot be resized by {}", indices[i], x, given[i]);
    axes.push_back({static_cast<int>(indices[i]), extent,
                    static_cast<std::int64_t>(by_size ? std::round(exact) : exact), ratios[i]});
  }
  if (s.transform == Transform::tf_crop_and_resize) {
    require(roi && roi.size() == 2 * indices.size(), "the roi must have two numbers for each axis");
    const std::vector<double> bounds = ops::to_doubles(roi);
    for (int i = 0; i < indices.size(); ++i) {
      axes[i].roi_start = bounds[i];
      axes[i].roi_end = bounds[indices.size() + i];
    }
  }
  return axes;
}

Tensor resize_axes(const Settings& s, const Tensor& x, const std::vector<Axis>& axes) {
  Tensor result = x;
  std::vector<Tensor> outside;
  for (const Axis& axis : axes) {
    std::vector<double> sources(axis.new_extent);
    bool unchanged = axis.new_extent == axis.old_extent;
    for (std::int64_t i = 0; i < axis.new_extent; ++i) {
      sources[i] = source_of(s, axis, i);
      unchanged &= sources[i] == static_cast<double>(i);
    }
    if (unchanged) continue;
    if (s.transform == Transform::tf_crop_and_resize) {
      const auto is_outside = [&](Expr c) {
        return (c < 0.0) | (c > static_cast<double>(axis.old_extent - 1));
      };
      outside.push_back(along(x, axis, ops::map(is_outside, ops::from_doubles(sources))));
    }
    if (s.mode == Mode::nearest) {
      for (double& source : sources) source = nearest_to(s.nearest, source);
      result = sample(result, axis, sources);
    } else {
      result = interpolate(s, result, axis, sources);
    }
  }
  for (const Tensor& mask : outside) {
    result = ops::map([&](Expr v, Expr out) { return select(out, v.constant(s.extrapolation), v); },
                      result, mask);
  }
  if (result.dtype() == x.dtype()) return result;
  return ops::map([&](Expr v) { return cast(is_float(x.dtype()) ? v : rint(v), x.dtype()); },
                  result);
}

Tensor resize_all(const Settings& s, const Tensor& x, std::vector<Axis> axes) {
  Dims shape = x.shape();
  for (const Axis& axis : axes) {
    shape[axis.index] = axis.new_extent;
    require_memory(axis.new_extent * 6 *
                   std::int64_t{sizeof(double)});  // For its coordinates and weights.
  }
  if (element_count(shape) == 0) return Tensor::empty(x.dtype(), shape);
  // PyTorch and ONNX Runtime both ignore scales that are too close to 1 to change the shape.
  if (shape == x.shape() && s.transform != Transform::tf_crop_and_resize) return x;
  require_memory(element_count(shape) * size_of(x.dtype()));
  if (s.mode == Mode::nearest) {
    // The order changes nothing, and the last axis, which goes element by element, should meet the
    // smallest tensor: so first the axes that shrink, and then the others from the last.
    std::ranges::sort(axes, {}, [](const Axis& a) {
      return a.new_extent < a.old_extent ? a.index : 2 * max_rank - a.index;
    });
  }

  // Interpolation makes many passes. They stay in cache if it takes a few channels at a time.
  int outer = x.rank();
  for (const Axis& axis : axes) {
    const bool stays = axis.scale.value() == 1 && axis.roi_start == 0 && axis.roi_end == 1;
    if (!stays) outer = std::min(outer, axis.index);
  }
  std::erase_if(axes, [&](const Axis& axis) { return axis.index < outer; });
  if (s.mode == Mode::nearest || outer == 0) return resize_axes(s, x, axes);
  constexpr std::int64_t piece_elements = 96 << 10;
  const Dims cut = Dims::range(0, outer);
  Tensor out = ops::allocate(x.dtype(), shape);
  ops::for_each_piece(shape.first(outer), piece_elements / element_count(shape.from(outer)),
                      [&](const ops::Piece& piece) {
                        ops::copy_into(resize_axes(s, piece.of(x, cut), axes), piece.of(out, cut));
                      });
  return out;
}

/// Upsample, and Resize in opset 10, have only scales, as input 1.
void resize(Builder& n) {
  Settings s{n.choice<Mode>("mode", {"nearest", "linear", "cubic"})};
  const bool modern = n.version() >= 11;
  if (modern) {
    s.nearest = n.choice<Nearest>("nearest_mode",
                                  {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
    s.transform = n.choice<Transform>(
        "coordinate_transformation_mode",
        {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
         "tf_half_pixel_for_nn", "tf_crop_and_resize"});
    s.policy =
        n.choice<Policy>("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
    s.cubic_a = n.real("cubic_coeff_a");
    s.exclude_outside = n.flag("exclude_outside");
    s.antialias = n.flag("antialias");
    s.extrapolation = n.real("extrapolation_value");
    s.axes = n.find<Dims>("axes");
  }
  n.attribute_as_input("scales", 1);
  n.compute(same_rank([s, modern](const Call& in) {
    return resize_all(s, in[0], plan_axes(s, in[0], in[1], in[modern ? 2 : 1], in[3]));
  }));
}

}  // namespace

Operators resize_operators() {
  static constexpr Operator rows[] = {{"Resize", 10, resize}, {"Upsample", 7, resize}};
  return rows;
}

}  // namespace anybf16::onnx_import
