#include "ops/normalize.hpp"

#include <utility>

#include "core/element.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {

Tensor softmax(const Tensor& x, std::int64_t axis, SoftmaxForm form) {
  require(is_float(x.dtype()), "softmax is not defined for {}", x.dtype());
  const int a = x.resolve(axis);
  if (form == SoftmaxForm::plain && x.stride(a) > 1 && x.is_contiguous() && x.size() > 0 &&
      (x.dtype() == DType::bf16 || x.dtype() == DType::f32)) {
    const Dims columns{element_count(x.shape().first(a)), x.shape(a),
                       element_count(x.shape().from(a + 1))};
    const Tensor out = allocate(x.dtype(), columns);
    if (current_backend().try_launch(primitive::ColumnSoftmax{reshape(x, columns), out}))
      return reshape(out, x.shape());
  }
  const Tensor rows = contiguous(x.move_axis(axis, -1));
  const Tensor out = allocate(x.dtype(), rows.shape());
  if (out.size() > 0) launch(primitive::Softmax{rows, out, form});
  return out.move_axis(-1, axis);
}

Normalized normalize(const Tensor& x, const Tensor& scale, const Tensor& bias,
                     const NormOptions& options, const Epilogue& epilogue) {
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
    y = epilogue.apply(convert(y, options.dtype));
    return result;
  }

  const auto as_row = [&](const Tensor& t) {
    return t ? contiguous(convert(t, wide).broadcast_to(row_shape)) : t;
  };
  Normalized result;
  if (options.statistics) {
    require(element_count(row_shape) > 0, "the empty rows of {} have no mean", x);
    const Dims shape = x.shape().first(axis) + Dims::filled(row_shape.size(), 1);
    result.mean = allocate(wide, shape);
    result.inverse_deviation = allocate(wide, shape);
  }
  // Passes `start` the primitive that writes the values.
  const auto compute = [&](const auto& start) {
    return start(primitive::Norm{flatten(contiguous(x), axis), flatten(result.values, axis),
                                 options.centre, options.epsilon, as_row(scale), as_row(bias),
                                 result.mean, result.inverse_deviation});
  };
  if (const Fusion fusion(epilogue, x.dtype(), x.shape(), axis); fusion) {
    result.values = fusion.out();
    if (compute([&](const auto& work) { return fusion.try_launch(work); })) return result;
  }
  result.values = allocate(options.dtype, x.shape());
  if (x.size() > 0) compute([](const auto& work) { launch(work); });
  result.values = epilogue.apply(std::move(result.values));
  return result;
}

}  // namespace anybf16::ops
