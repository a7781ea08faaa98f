#include "ops/normalize.hpp"

#include "core/element.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {

Tensor softmax(const Tensor& x, std::int64_t axis, SoftmaxForm form) {
  require(is_float(x.dtype()), "softmax is not defined for {}", x.dtype());
  const Tensor rows = contiguous(x.move_axis(axis, -1));
  const Tensor out = allocate(x.dtype(), rows.shape());
  if (out.size() > 0) launch(primitive::Softmax{rows, out, form});
  return out.move_axis(-1, axis);
}

Normalized normalize(const Tensor& x, const Tensor& scale, const Tensor& bias,
                     const NormOptions& options) {
  require(is_float(x.dtype()) && is_float(options.dtype), "a norm is not defined for {}",
          is_float(x.dtype()) ? options.dtype : x.dtype());
  const int axis = x.resolve(options.axis);
  const DType wide = accumulator_type(x.dtype());
  const Dims row_shape = x.shape().from(axis);
  const auto is_one_row = [&](const Tensor& t) { return !t || t.rank() <= row_shape.size(); };

  if (!is_one_row(scale) || !is_one_row(bias) || accumulator_type(options.dtype) != wide) {
    NormOptions unrounded = options;
    unrounded.dtype = wide;
    Normalized result = normalize(x, {}, {}, unrounded);
    Tensor& y = result.values;
    if (scale)
      y = map([&](Expr v, Expr s) { return v * cast(s, wide); }, y, scale.broadcast_to(x.shape()));
    if (bias)
      y = map([&](Expr v, Expr b) { return v + cast(b, wide); }, y, bias.broadcast_to(x.shape()));
    y = convert(y, options.dtype);
    return result;
  }

  const auto as_row = [&](const Tensor& t) {
    return t ? contiguous(convert(t, wide).broadcast_to(row_shape)) : t;
  };
  Normalized result{allocate(options.dtype, x.shape()), {}, {}};
  if (options.statistics) {
    require(element_count(row_shape) > 0, "the empty rows of {} have no mean", x);
    const Dims shape = x.shape().first(axis) + Dims::filled(row_shape.size(), 1);
    result.mean = allocate(wide, shape);
    result.inverse_deviation = allocate(wide, shape);
  }
  if (x.size() == 0) return result;
  launch(primitive::Norm{flatten(contiguous(x), axis), flatten(result.values, axis), options.centre,
                         options.epsilon, as_row(scale), as_row(bias), result.mean,
                         result.inverse_deviation});
  return result;
}

}  // namespace anybf16::ops
