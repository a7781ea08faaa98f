#include "convert/measure.hpp"

#include <algorithm>
#include <cmath>

#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/reduce.hpp"

namespace anybf16::conversion {
namespace {

double total(Op op, const Tensor& x) {
  return ops::to_double(ops::reduce(op, x, x.axes_by_stride(), false));
}

Expr finite_magnitude(Expr x) {
  const Expr size = abs(cast(x, DType::f32));
  return select(size < infinity, size, size.constant(0));
}

}  // namespace

Magnitude magnitude_of(const Tensor& x) {
  const Tensor sizes = ops::map(finite_magnitude, x);
  const double peak = x.size() > 0 ? total(Op::maximum, sizes) : 0;
  if (peak == 0) return {};
  // Scaled first, or the squares might overflow or vanish.
  const Tensor squares = ops::map([&](Expr v) { return v / peak * (v / peak); }, sizes);
  return {peak, peak * std::sqrt(total(Op::add, squares) / static_cast<double>(x.size()))};
}

Magnitude f16_error_of(const Tensor& x) {
  return magnitude_of(ops::map([](Expr v) { return widen(v) - widen(cast(v, DType::f16)); }, x));
}

double least_slice_peak(const Tensor& x) {
  double least = infinity;
  if (x.rank() < 2) return least;
  const Tensor sizes = ops::map([](Expr v) { return abs(v); }, x);
  for (const Dims& axes : {Dims::range(1, x.rank()), Dims::range(0, x.rank() - 1)}) {
    const auto unless_zero = [](Expr peak) {
      return select(peak > 0.0, peak, peak.constant(infinity));
    };
    least = std::min(
        least,
        total(Op::minimum, ops::map(unless_zero, ops::reduce(Op::maximum, sizes, axes, true))));
  }
  return least;
}

double greatest_l1_norm(const Tensor& x, const Dims& axes) {
  const Tensor sizes = ops::map([](Expr v) { return abs(cast(v, DType::f32)); }, x);
  const double norm = total(Op::maximum, ops::reduce(Op::add, sizes, axes, true));
  return std::isnan(norm) ? infinity : std::max(norm, 0.0);
}

double stated_peak(const NodeProto& node, io::ProtoFile& file) {
  if (!full_name(node).starts_with("Constant") || node.attribute().empty()) return 0;
  const AttributeProto& value = node.attribute(0);
  double peak = std::max<double>(std::abs(value.f()), std::abs(static_cast<double>(value.i())));
  for (const float x : value.floats()) peak = std::max<double>(peak, std::abs(x));
  return is_float_type(value.t().data_type()) ? magnitude_of(file.tensor(value.t())).peak : peak;
}

void record(Measurements& measurements, const std::string& name, const Tensor& x) {
  if (x.dtype() != DType::bf16) return;
  const Magnitude seen = magnitude_of(x);
  if (seen.peak == 0) return;
  Magnitude& known = measurements.try_emplace(name, seen).first->second;
  known = {std::max(known.peak, seen.peak), std::min(known.rms, seen.rms)};
}

}  // namespace anybf16::conversion
