#include "graph/nodes/views.hpp"

#include <algorithm>
#include <vector>

#include "base/check.hpp"
#include "core/shapes.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

/// An index that may count from the end, limited to [low, high].
std::int64_t clamp_index(std::int64_t index, std::int64_t extent, std::int64_t low,
                         std::int64_t high) {
  return std::max(low, std::min(index < 0 ? index + extent : index, high));
}

Dims extents_between(const Dims& shape, std::int64_t start, std::int64_t end) {
  const int rank = shape.size();
  const std::int64_t first = clamp_index(start, rank, 0, rank);
  return Dims(
      std::span(shape.begin() + first, shape.begin() + clamp_index(end, rank, first, rank)));
}

/// For nodes that keep the elements in their row-major order.
void keep_elements(Inference& in) {
  if (const auto elements = in.elements(0)) in.set_elements(*elements);
}

/// The extent that gives `others` as many elements as `whole`, if the symbols cancel.
std::optional<std::int64_t> missing_extent(Dims whole, const Dims& others) {
  Dims divisors;
  for (const std::int64_t extent : others) {
    if (is_known(extent)) {
      divisors.push_back(extent);
      continue;
    }
    auto* same = std::ranges::find(whole, extent);
    if (same == whole.end()) return std::nullopt;
    *same = 1;
  }
  if (!std::ranges::all_of(whole, is_known) || divisors.contains(0)) return std::nullopt;
  return element_count(whole) / element_count(divisors);
}

Dims order_of(const Transpose& transpose, int rank) {
  if (transpose.order) return *transpose.order;
  Dims reversed = Dims::range(0, rank);
  std::ranges::reverse(reversed);
  return reversed;
}

/// The inputs of a Slice, checked.
struct Bounds {
  Bounds(const Dims& starts, const Dims& ends, const std::optional<Dims>& given_axes,
         const std::optional<Dims>& given_steps, int rank)
      : starts(starts),
        ends(ends),
        axes(resolve_axes(given_axes.value_or(Dims::range(0, starts.size())), rank)),
        steps(given_steps.value_or(Dims::filled(starts.size(), 1))) {
    const int count = starts.size();
    require(ends.size() == count && axes.size() == count && steps.size() == count,
            "starts {}, ends {}, axes {} and steps {} differ in length", starts, ends, axes, steps);
    require(!steps.contains(0), "a step must not be zero");
  }

  struct Range {
    std::int64_t start;
    std::int64_t count;
    std::int64_t step;
  };

  /// What entry `i` takes of an axis of `extent`.
  Range range(int i, std::int64_t extent) const {
    if (extent == 0) return {0, 0, 1};
    const std::int64_t step = std::clamp(steps[i], -extent, extent);
    const std::int64_t start = clamp_index(starts[i], extent, 0, step > 0 ? extent : extent - 1);
    const std::int64_t end = clamp_index(ends[i], extent, step > 0 ? 0 : -1, extent);
    const std::int64_t distance = step > 0 ? end - start : start - end;
    return {start, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step};
  }

  Dims starts;
  Dims ends;
  Dims axes;
  Dims steps;
};

/// Those of part `i`, if the lengths are not given.
std::int64_t even_length(std::int64_t extent, std::int64_t parts, std::int64_t i) {
  const std::int64_t usual = extent / parts + (extent % parts > 0 ? 1 : 0);
  return std::clamp<std::int64_t>(extent - i * usual, 0, usual);
}

}  // namespace

Tensor ShapeOf::run(const Call& in) const {
  return ops::from_ints(extents_between(in[0].shape(), start, end));
}

void ShapeOf::infer(Inference& in) const {
  if (in.shape(0) == nullptr) return in.set_shape(in.new_symbols(1));
  const Dims extents = extents_between(*in.shape(0), start, end);
  in.set_shape({extents.size()});
  in.set_elements(extents);
}

Tensor Reshape::run(const Call& in) const {
  const Dims wanted = ops::to_dims(in[1]);
  Dims shape = wanted;
  std::int64_t* inferred = nullptr;
  for (int axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && !allow_zero) shape[axis] = in[0].shape(axis);
    if (shape[axis] == -1 && inferred == nullptr) *(inferred = &shape[axis]) = 1;
  }
  if (inferred != nullptr) {
    const std::int64_t rest = element_count(shape);
    require(rest > 0 && in[0].size() % rest == 0, "cannot reshape {} to {}", in[0], wanted);
    *inferred = in[0].size() / rest;
  }
  return ops::reshape(in[0], shape);
}

void Reshape::infer(Inference& in) const {
  std::optional<Dims> shape = in.elements(1);
  if (!shape) return;
  const Dims* x = in.shape(0);
  for (int axis = 0; axis < shape->size(); ++axis) {
    std::int64_t& extent = (*shape)[axis];
    const bool has_axis = x != nullptr && axis < x->size();
    const bool may_be_zero = extent == 0 || !is_known(extent);
    if (extent == any_number) {
      extent = in.new_symbol();
    } else if (may_be_zero && !allow_zero) {
      extent = has_axis && (extent == 0 || extent == (*x)[axis]) ? (*x)[axis] : in.new_symbol();
    }
  }
  if (auto* rest = std::ranges::find(*shape, -1); rest != shape->end()) {
    *rest = 1;
    const auto known = x != nullptr ? missing_extent(*x, *shape) : std::nullopt;
    *rest = known ? *known : in.new_symbol();
  }
  in.set_shape(*shape);
  keep_elements(in);
}

Tensor Squeeze::run(const Call& in) const {
  const Dims axes = in[1] ? resolve_axes(ops::to_dims(in[1]), in[0].rank()) : Dims{};
  Tensor result = in[0];
  for (int axis = result.rank() - 1; axis >= 0; --axis) {
    if (in[1] ? !axes.contains(axis) : result.shape(axis) != 1) continue;
    require(result.shape(axis) == 1, "axis {} of {} does not have extent 1", axis, in[0]);
    result = result.at(axis, 0);
  }
  return result;
}

void Squeeze::infer(Inference& in) const {
  const Dims* x = in.shape(0);
  const std::optional<Dims> given = in.integers(1);
  if (x == nullptr || (in.has_input(1) ? !given : !std::ranges::all_of(*x, is_known))) return;
  const Dims axes = resolve_axes(given.value_or(Dims{}), x->size());
  Dims shape;
  for (int axis = 0; axis < x->size(); ++axis) {
    if (given ? !axes.contains(axis) : (*x)[axis] != 1) shape.push_back((*x)[axis]);
  }
  in.set_shape(shape);
  keep_elements(in);
}

Tensor Unsqueeze::run(const Call& in) const {
  require(static_cast<bool>(in[1]), "the axes are missing");
  const Dims given = ops::to_dims(in[1]);
  const int rank = in[0].rank() + given.size();
  const Dims axes = resolve_axes(given, rank);
  Tensor result = in[0];
  for (int axis = 0; axis < rank; ++axis) {
    if (axes.contains(axis)) result = result.unsqueeze(axis);
  }
  return result;
}

void Unsqueeze::infer(Inference& in) const {
  const std::optional<Dims> given = in.integers(1);
  if (in.shape(0) == nullptr || !given) return;
  Dims shape = *in.shape(0);
  const int rank = shape.size() + given->size();
  const Dims axes = resolve_axes(*given, rank);
  for (int axis = 0; axis < rank; ++axis) {
    if (axes.contains(axis)) shape.insert(axis, 1);
  }
  in.set_shape(shape);
  keep_elements(in);
}

Tensor Transpose::run(const Call& in) const {
  return in[0].transpose(order_of(*this, in[0].rank()));
}

void Transpose::infer(Inference& in) const {
  if (in.shape(0) == nullptr && !order) return;
  const Dims x = in.shape(0) != nullptr ? *in.shape(0) : in.new_symbols(order->size());
  Dims shape = resolve_axes(order_of(*this, x.size()), x.size());
  for (std::int64_t& axis : shape) axis = x[axis];
  in.set_shape(shape);
}

Tensor Expand::run(const Call& in) const {
  return in[0].broadcast_to(broadcast_shapes(in[0].shape(), ops::to_dims(in[1])));
}

void Expand::infer(Inference& in) const {
  std::optional<Dims> shape = in.elements(1);
  if (in.shape(0) == nullptr || !shape) return;
  for (std::int64_t& extent : *shape) extent = extent == any_number ? in.new_symbol() : extent;
  in.set_shape(in.broadcast(*in.shape(0), *shape));
}

Tensor Slice::run(const Call& in) const {
  const auto list = [&](int i) {
    return in[i] ? std::optional(ops::to_dims(in[i])) : std::nullopt;
  };
  const Bounds bounds(ops::to_dims(in[1]), ops::to_dims(in[2]), list(3), list(4), in[0].rank());
  Tensor result = in[0];
  for (int i = 0; i < bounds.axes.size(); ++i) {
    const auto [start, count, step] = bounds.range(i, result.shape(bounds.axes[i]));
    result = result.slice(bounds.axes[i], start, count, step);
  }
  return result;
}

void Slice::infer(Inference& in) const {
  if (in.shape(0) == nullptr) return;
  Dims shape = *in.shape(0);
  const auto is_fixed = [&](int i) { return !in.has_input(i) || in.integers(i); };
  if (!in.integers(1) || !in.integers(2) || !is_fixed(3) || !is_fixed(4)) {
    const Dims all = Dims::range(0, shape.size());
    for (const std::int64_t axis : resolve_axes(in.integers(3).value_or(all), shape.size()))
      shape[axis] = in.new_symbol();
    return in.set_shape(shape);
  }

  const Bounds bounds(*in.integers(1), *in.integers(2), in.integers(3), in.integers(4),
                      shape.size());
  for (int i = 0; i < bounds.axes.size(); ++i) {
    std::int64_t& extent = shape[bounds.axes[i]];
    extent = is_known(extent) ? bounds.range(i, extent).count : in.new_symbol();
  }
  in.set_shape(shape);

  const std::optional<Dims> elements = in.elements(0);
  if (!elements || shape.size() != 1 || bounds.axes.empty()) return;
  const auto [start, count, step] = bounds.range(0, elements->size());
  Dims taken;
  while (taken.size() < count) taken.push_back((*elements)[start + taken.size() * step]);
  in.set_elements(taken);
}

Tensor Split::run(const Call& in) const {
  const std::int64_t extent = in[0].shape(axis);
  const auto lengths =
      in[1] && in[1].size() > 0 ? ops::to_ints(in[1]) : std::vector<std::int64_t>();
  require(lengths.empty() || std::ssize(lengths) == parts, "there are {} lengths for {} outputs",
          lengths.size(), parts);
  std::int64_t start = 0;
  for (std::int64_t i = 0; i < parts; ++i) {
    const std::int64_t length = lengths.empty() ? even_length(extent, parts, i) : lengths[i];
    in.set_output(i, in[0].slice(axis, start, length));
    start += length;
  }
  require(start == extent, "the lengths add up to {}, but axis {} of {} is longer", start, axis,
          in[0]);
  return std::move(in.outputs()[0]);
}

void Split::infer(Inference& in) const {
  if (in.shape(0) == nullptr) return;
  Dims shape = *in.shape(0);
  std::int64_t& length = shape[resolve_axes({axis}, shape.size())[0]];
  const std::int64_t extent = length;
  const std::optional<Dims> given = in.integers(1);
  for (std::int64_t i = 0; i < parts; ++i) {
    if (given && given->size() == parts && (*given)[i] >= 0) {
      length = (*given)[i];
    } else {
      length =
          !in.has_input(1) && is_known(extent) ? even_length(extent, parts, i) : in.new_symbol();
    }
    in.set_shape(shape, i);
  }
}

std::string Split::attributes() const { return fmt::format("axis {}", axis); }

}  // namespace anybf16::graph
