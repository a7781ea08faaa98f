// Operators that only look at a tensor's shape, or at its elements in another way.
#include <algorithm>
#include <cstdlib>

#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

/// An index that may count from the end, limited to [low, high].
std::int64_t clamp_index(std::int64_t index, std::int64_t extent, std::int64_t low,
                         std::int64_t high) {
  return std::max(low, std::min(index < 0 ? index + extent : index, high));
}

void shape(Builder& n) {
  const std::int64_t start = n.wide_integer("start", 0);
  const std::int64_t end = n.wide_integer("end", max_rank);
  n.compute(DType::i64, [=](const Call& in) {
    const int rank = in[0].rank();
    const std::int64_t first = clamp_index(start, rank, 0, rank);
    const std::int64_t* extents = in[0].shape().begin();
    return ops::from_ints({extents + first, extents + clamp_index(end, rank, first, rank)});
  });
}

void size(Builder& n) {
  n.compute(DType::i64, [](const Call& in) { return ops::from_ints(Dims{in[0].size()}).at(0, 0); });
}

void reshape(Builder& n) {
  n.move_elements([allow_zero = n.flag("allowzero")](const Call& in) {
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
  });
}

void flatten(Builder& n) {
  n.compute([axis = n.integer("axis")](const Call& in) {
    return ops::flatten(in[0], axis == in[0].rank() ? in[0].rank() : in[0].resolve(axis));
  });
}

void squeeze(Builder& n) {
  n.attribute_as_input("axes", 1);
  n.compute([](const Call& in) {
    const Dims axes = in[1] ? resolve_axes(ops::to_dims(in[1]), in[0].rank()) : Dims{};
    Tensor result = in[0];
    for (int axis = result.rank() - 1; axis >= 0; --axis) {
      if (in[1] ? !axes.contains(axis) : result.shape(axis) != 1) continue;
      require(result.shape(axis) == 1, "axis {} of {} does not have extent 1", axis, in[0]);
      result = result.at(axis, 0);
    }
    return result;
  });
}

void unsqueeze(Builder& n) {
  n.attribute_as_input("axes", 1);
  n.compute([](const Call& in) {
    require(static_cast<bool>(in[1]), "the axes are missing");
    const Dims given = ops::to_dims(in[1]);
    const int rank = in[0].rank() + given.size();
    const Dims axes = resolve_axes(given, rank);
    Tensor result = in[0];
    for (int axis = 0; axis < rank; ++axis) {
      if (axes.contains(axis)) result = result.unsqueeze(axis);
    }
    return result;
  });
}

void transpose(Builder& n) {
  n.move_elements([order = n.find<Dims>("perm")](const Call& in) {
    if (order) return in[0].transpose(*order);
    Dims reversed = Dims::range(0, in[0].rank());
    std::ranges::reverse(reversed);
    return in[0].transpose(reversed);
  });
}

void expand(Builder& n) {
  n.compute([](const Call& in) {
    return in[0].broadcast_to(broadcast_shapes(in[0].shape(), ops::to_dims(in[1])));
  });
}

Tensor slice_axis(const Tensor& x, std::int64_t axis, std::int64_t start, std::int64_t end,
                  std::int64_t step) {
  require(step != 0, "a step must not be zero");
  const std::int64_t extent = x.shape(axis);
  if (extent == 0) return x;
  step = std::clamp(step, -extent, extent);
  start = clamp_index(start, extent, 0, step > 0 ? extent : extent - 1);
  end = clamp_index(end, extent, step > 0 ? 0 : -1, extent);
  const std::int64_t distance = std::max<std::int64_t>(step > 0 ? end - start : start - end, 0);
  return x.slice(axis, start, ceil_div(distance, std::abs(step)), step);
}

void slice(Builder& n) {
  n.attribute_as_input("starts", 1);
  n.attribute_as_input("ends", 2);
  n.attribute_as_input("axes", 3);
  require(n.has_input(1) && n.has_input(2), "the starts or the ends are missing");
  n.compute([](const Call& in) {
    const Dims starts = ops::to_dims(in[1]);
    const Dims ends = ops::to_dims(in[2]);
    const int count = starts.size();
    const Dims axes =
        resolve_axes(in[3] ? ops::to_dims(in[3]) : Dims::range(0, count), in[0].rank());
    const Dims steps = in[4] ? ops::to_dims(in[4]) : Dims::filled(count, 1);
    require(ends.size() == count && axes.size() == count && steps.size() == count,
            "starts {}, ends {}, axes {} and steps {} differ in length", starts, ends, axes, steps);
    Tensor result = in[0];
    for (int i = 0; i < count; ++i)
      result = slice_axis(result, axes[i], starts[i], ends[i], steps[i]);
    return result;
  });
}

void split(Builder& n) {
  n.attribute_as_input("split", 1);
  const std::int64_t parts = n.output_count();
  require(n.find<std::int64_t>("num_outputs").value_or(parts) == parts,
          "num_outputs is not the number of outputs");
  n.compute([parts, axis = n.integer("axis")](const Call& in) {
    const std::int64_t extent = in[0].shape(axis);
    const bool given = in[1] && in[1].size() > 0;
    const auto lengths = given ? ops::to_ints(in[1]) : std::vector(parts, ceil_div(extent, parts));
    require(std::ssize(lengths) == parts, "there are {} lengths for {} outputs", lengths.size(),
            parts);
    std::int64_t start = 0;
    for (std::int64_t i = 0; i < parts; ++i) {
      const std::int64_t length = given ? lengths[i] : std::min(lengths[i], extent - start);
      in.set_output(i, in[0].slice(axis, start, length));
      start += length;
    }
    require(start == extent, "the lengths add up to {}, but axis {} of {} is longer", start, axis,
            in[0]);
    return in.outputs()[0];
  });
}

void bit_cast(Builder& n) {
  const DType to = n.target_type();
  // A boolean must hold 0 or 1.
  const DType bits = to == DType::boolean ? DType::u8 : to;
  n.set_output(n.cast(
      n.call(n.inputs(), bits, [bits](const Call& in) { return in[0].bit_cast(bits); }), to));
}

}  // namespace

Operators view_operators() {
  static constexpr Operator rows[] = {
      {"BitCast", 26, bit_cast},   {"Expand", 8, expand},
      {"Flatten", 1, flatten},     {"Identity", 1, [](Builder& n) { n.set_output(n.input(0)); }},
      {"Reshape", 5, reshape},     {"Shape", 1, shape},
      {"Size", 1, size},           {"Slice", 1, slice},
      {"Split", 2, split},         {"Squeeze", 1, squeeze},
      {"Transpose", 1, transpose}, {"Unsqueeze", 1, unsqueeze},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
