// Operators that make a tensor from attributes or a few numbers.
#include <algorithm>
#include <cmath>

#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

void constant(Builder& n) {
  for (const char* name : {"value", "value_float", "value_floats", "value_int", "value_ints"}) {
    if (const auto value = n.find<Tensor>(name)) return n.set_output(n.constant(*value));
  }
  fail("only dense numbers are supported");
}

void constant_of_shape(Builder& n) {
  const Tensor value =
      ops::reshape(n.find<Tensor>("value").value_or(ops::scalar(0, DType::f32)), {});
  n.set_output(n.call({n.constant(value), n.input(0)}, value.dtype(), graph::Expand{}));
}

std::int64_t range_length(const Tensor& start, const Tensor& limit, const Tensor& delta) {
  require(ops::to_double(delta) != 0, "the delta must not be zero");
  double length =
      std::ceil((ops::to_double(limit) - ops::to_double(start)) / ops::to_double(delta));
  if (is_integer(start.dtype())) {  // A double would lose the low bits of large ends.
    const __int128 distance = __int128{ops::to_int(limit)} - ops::to_int(start);
    const std::int64_t step = ops::to_int(delta);
    const __int128 steps = (distance + step + (step > 0 ? -1 : 1)) / step;
    length = static_cast<double>(steps);
  }
  require(length < 0x1p53, "the range has too many elements");
  return static_cast<std::int64_t>(std::max(length, 0.0));
}

/// Each element is found from its index and rounded once: adding the delta again and again would
/// stall.
void range(Builder& n) {
  n.compute([](const Call& in) {
    const DType dtype = in[0].dtype();
    // The index is a line's first plus a column, so no array of all indices is needed.
    constexpr std::int64_t most_columns = 1024;
    const std::int64_t length = range_length(in[0], in[1], in[2]);
    const std::int64_t columns = std::clamp<std::int64_t>(length, 1, most_columns);
    const auto element = [&](Expr line, Expr column, Expr start, Expr delta) {
      if (!is_float(dtype)) {
        return (start + cast(line * static_cast<double>(columns), dtype) * delta) +
               cast(column, dtype) * delta;
      }
      const Expr i = as_real(line) * static_cast<double>(columns) + as_real(column);
      return cast(cast(start, DType::f64) + i * cast(delta, DType::f64), dtype);
    };
    const Tensor lines =
        ops::map(element, ops::arange(ceil_div(length, columns)).unsqueeze(1), ops::arange(columns),
                 ops::reshape(in[0], {}), ops::reshape(in[2], {}));
    return ops::reshape(lines, {lines.size()}).slice(0, 0, length);
  });
}

void eye_like(Builder& n) {
  const DType dtype = n.element_type("dtype").value_or(n.dtype());
  n.compute(dtype, [dtype, k = n.integer("k")](const Call& in) {
    require(in[0].rank() == 2, "expected a matrix, got {}", in[0]);
    const Tensor result = ops::copy(ops::full(in[0].shape(), 0, dtype));
    const std::int64_t row = std::max<std::int64_t>(-k, 0);
    const std::int64_t column = row + k;
    if (const std::int64_t ones = std::min(result.shape(0) - row, result.shape(1) - column);
        ones > 0) {
      ops::copy_into(ops::scalar(1, dtype),
                     result.at(0, row).at(0, column).as_strided({ones}, {result.shape(1) + 1}));
    }
    return result;
  });
}

/// The centres of `extent` elements in [-1, 1], or with `corners`, points that start and end there.
Tensor grid_coordinates(std::int64_t extent, bool corners, DType dtype) {
  if (extent == 1) return ops::full({1}, 0, dtype);
  const auto formula = [&](Expr i) {
    const Expr x = cast(i, dtype);
    const Expr step = 2.0 / x.constant(static_cast<double>(corners ? extent - 1 : extent));
    return (corners ? x.constant(-1) : step / 2.0 - 1.0) + x * step;
  };
  return ops::map(formula, ops::arange(extent));
}

/// theta times (x, y, ..., 1), as one FMA chain for each point.
void affine_grid(Builder& n) {
  n.compute([corners = n.flag("align_corners")](const Call& in) {
    const Dims size = ops::to_dims(in[1]);
    const int axes = size.size() - 2;
    require((axes == 2 || axes == 3) && is_float(in[0].dtype()) &&
                in[0].shape() == Dims{size[0], axes, axes + 1},
            "theta {} does not suit size {}", in[0], size);
    const Tensor theta = ops::widen(in[0]);
    // The last spatial axis and the components of a point count as one, which makes long rows.
    const Dims points{size[0], size.back(), axes};
    const Dims rows =
        size.first(1) + Dims::filled(axes - 1, 1) + Dims{element_count(points.from(1))};
    const auto along_rows = [&](const Tensor& x) {
      return ops::reshape(x.broadcast_to(points), rows);
    };
    const auto factors = [&](int i) { return along_rows(theta.at(2, i).unsqueeze(1)); };
    Tensor sum = ops::scalar(0, theta.dtype());
    for (int i = 0; i < axes; ++i) {
      const Tensor line = grid_coordinates(size[size.size() - 1 - i], corners, theta.dtype());
      const Tensor coordinates = i == 0 ? along_rows(line.unsqueeze(1))
                                        : ops::reshape(line, line.shape() + Dims::filled(i, 1));
      const auto step = [&](Expr factor, Expr x, Expr so_far, Expr shift) {
        const Expr total = fma(factor, x, so_far);
        return i + 1 < axes ? total : cast(total + shift, in[0].dtype());
      };
      sum = ops::map(step, factors(i), coordinates, sum, factors(axes));
    }
    return ops::reshape(sum, size.first(1) + size.from(2) + Dims{axes});
  });
}

}  // namespace

Operators generator_operators() {
  static constexpr Operator rows[] = {
      {"AffineGrid", 20, affine_grid},
      {"Constant", 1, constant},
      {"ConstantOfShape", 9, constant_of_shape},
      {"EyeLike", 9, eye_like},
      {"Range", 11, range},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
