#include "ops/reduce.hpp"

#include <algorithm>
#include <utility>

#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// `x` as [kept axes..., all reduced elements].
struct Rows {
  /// With `any_order` the elements may come in the order in which they lie in memory.
  Rows(const Tensor& x, const Dims& axes, bool any_order = false) {
    const Dims kept = other_axes(resolve_axes(axes, x.rank()), x.rank());
    reduced = other_axes(kept, x.rank());
    Dims order = kept;
    for (const std::int64_t axis : any_order ? x.axes_by_stride() : reduced) {
      if (reduced.contains(axis)) order.push_back(axis);
    }
    const Tensor moved = x.transpose(order);
    result_shape = moved.shape().first(kept.size());
    terms = reshape(moved, result_shape + Dims{element_count(moved.shape().from(kept.size()))});
  }

  Tensor restore(Tensor result, bool keep_axes) const {
    if (!keep_axes) return result;
    for (const std::int64_t axis : reduced) result = result.unsqueeze(axis);
    return result;
  }

  Dims reduced;
  Dims result_shape;
  Tensor terms;
};

/// What reducing no elements gives.
Tensor identity(Op op, DType dtype) {
  return scalar(op == Op::maximum && dtype == DType::boolean ? 0 : identity_of(op), dtype);
}

/// Whether the axis of `x` that varies fastest in memory has unit stride.
bool has_contiguous_axis(const Tensor& x) {
  const Dims order = x.axes_by_stride();
  for (int i = x.rank() - 1; i >= 0; --i) {
    if (x.shape()[order[i]] > 1) return x.strides()[order[i]] == 1;
  }
  return false;
}

/// Whether another axis of `x` lies in memory between two of `axes`, leaving out those of extent 1.
bool are_apart(const Tensor& x, const Dims& axes) {
  if (axes.size() < 2 || x.size() == 0) return false;
  const Dims resolved = resolve_axes(axes, x.rank());
  int stretches = 0;
  bool inside = false;
  for (const std::int64_t axis : x.axes_by_stride()) {
    if (x.shape(axis) == 1) continue;
    stretches += !inside && resolved.contains(axis) ? 1 : 0;
    inside = resolved.contains(axis);
  }
  return stretches > 1;
}

bool is_transposed_matrix(const Tensor& x) {
  return x.rank() == 2 && x.stride(0) == 1 && !x.is_contiguous() &&
         x.dtype() == arithmetic_type(x.dtype());
}

void convert_into(const Tensor& x, const Tensor& out) {
  if (x.dtype() == out.dtype()) return copy_into(x, out);
  evaluate_into(make_program([&](Expr e) { return cast(e, out.dtype()); }, x.dtype()),
                std::array{&x}, out);
}

/// Only the CPU's kernels take i32, and run a scan backwards.
bool is_on_cpu() { return current_backend().memory() == nullptr; }

/// `x` in a type that TopK takes.
Tensor to_comparable(const Tensor& x) {
  return x.dtype() == DType::i32 && is_on_cpu() ? x : to_arithmetic(x);
}

Tensor best_in_rows(const Tensor& rows, std::int64_t k, bool largest, bool nan_first) {
  Dims shape = rows.shape();
  shape.back() = k;
  Tensor positions = allocate(DType::i64, shape);
  if (positions.size() > 0)
    launch(primitive::TopK{contiguous(rows), positions, largest, nan_first});
  return positions;
}

}  // namespace

Tensor reduce(Op op, const Tensor& x, const Dims& axes, bool keep_axes) {
  const bool any_order = op == Op::minimum || op == Op::maximum || !is_float(x.dtype());
  // Axes that are apart in memory would have to be copied together. One at a time they need not.
  if (any_order && are_apart(x, axes)) {
    const auto longest =
        std::ranges::max(axes, {}, [&](std::int64_t axis) { return x.shape(axis); });
    return reduce(op, reduce(op, x, {longest}, true), axes, keep_axes);
  }
  if (!any_order && is_transposed_matrix(x) && resolve_axes(axes, 2).size() == 2) {
    Tensor total = allocate(accumulator_type(x.dtype()), keep_axes ? Dims{1, 1} : Dims{});
    if (current_backend().try_launch(primitive::ReduceTransposed{op, x, total})) return total;
  }
  Rows rows(to_arithmetic(x), axes, !x.is_contiguous() && any_order);
  if (x.size() == 0) {
    return rows.restore(widen(identity(op, x.dtype())).broadcast_to(rows.result_shape), keep_axes);
  }
  Tensor& terms = rows.terms;
  if (terms.stride(-1) != 1 && !has_contiguous_axis(terms.at(-1, 0))) terms = contiguous(terms);
  Tensor out = allocate(accumulator_type(x.dtype()), rows.result_shape);
  if (!terms.is_contiguous()) out = laid_out_like(terms.at(-1, 0), std::move(out));
  launch(primitive::Reduce{op, terms, out});
  return rows.restore(std::move(out), keep_axes);
}

Tensor mean(const Tensor& x, const Dims& axes, bool keep_axes) {
  const Tensor sums = reduce(Op::add, x, axes, keep_axes);
  const std::int64_t count = sums.size() > 0 ? x.size() / sums.size() : 1;
  return map([&](Expr sum) { return sum / static_cast<double>(count); }, sums);
}

Tensor log_sum_exp(const Tensor& x, const Dims& axes, bool keep_axes) {
  // Taking out the maximum keeps exp in range. An infinite one would give NaN, and needs no help.
  const auto finite_or_zero = [](Expr top) {
    return select(is_infinite(top), top.constant(0), top);
  };
  const Tensor shift = map(finite_or_zero, reduce(Op::maximum, x, axes, true));
  const Tensor terms = map([](Expr v, Expr s) { return exp(anybf16::widen(v) - s); }, x, shift);
  const Tensor sums = reduce(Op::add, terms, axes, keep_axes);
  return map([](Expr sum, Expr s) { return log(sum) + s; }, sums, reshape(shift, sums.shape()));
}

Tensor scan(Op op, const Tensor& x, std::int64_t axis, const ScanOptions& options) {
  const auto [exclusive, reverse, keep_type] = options;
  const int a = x.resolve(axis);
  if (reverse && !is_on_cpu()) return scan(op, x.flip(a), a, {exclusive, false, keep_type}).flip(a);
  const bool stays_narrow = is_on_cpu() && keep_type && x.dtype() == DType::i32;
  Tensor values = allocate(stays_narrow ? x.dtype() : accumulator_type(x.dtype()), x.shape());
  if (x.size() > 0) {
    // An exclusive scan has the identity for its first term, and leaves out the last.
    const std::int64_t shift = exclusive ? 1 : 0;
    const std::int64_t count = x.shape(a) - shift;
    if (exclusive) copy_into(identity(op, values.dtype()), values.at(a, reverse ? -1 : 0));
    convert_into(x.slice(a, reverse ? shift : 0, count),
                 values.slice(a, reverse ? 0 : shift, count));
    const Tensor lines = reshape(values, {element_count(x.shape().first(a)), x.shape(a),
                                          element_count(x.shape().from(a + 1))});
    launch(primitive::Scan{op, reverse ? lines.flip(1) : lines});
  }
  return keep_type ? convert(values, x.dtype()) : values;
}

Tensor arg_best(const Tensor& x, const Dims& axes, bool keep_axes, bool largest) {
  const Rows rows(to_comparable(x), axes);
  require(rows.terms.shape(-1) > 0, "axes {} of {} have no element to choose", axes, x);
  return rows.restore(best_in_rows(rows.terms, 1, largest, true).at(-1, 0), keep_axes);
}

Tensor top_k(const Tensor& x, std::int64_t axis, std::int64_t k, bool largest) {
  require(k >= 0 && k <= x.shape(axis), "cannot take {} elements from axis {} of {}", k, axis, x);
  return best_in_rows(to_comparable(x).move_axis(axis, -1), k, largest, largest)
      .move_axis(-1, axis);
}

}  // namespace anybf16::ops
