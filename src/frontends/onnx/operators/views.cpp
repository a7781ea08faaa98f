// Operators that only look at a tensor's shape, or at its elements in another way.
#include <cstdlib>

#include "frontends/onnx/operators.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

void shape(Builder& n) {
  n.compute(DType::i64,
            graph::ShapeOf{n.wide_integer("start", 0), n.wide_integer("end", max_rank)});
}

void size(Builder& n) {
  n.compute(DType::i64, [](const Call& in) { return ops::from_ints(Dims{in[0].size()}).at(0, 0); });
}

void reshape(Builder& n) { n.compute(graph::Reshape{n.flag("allowzero")}); }

void flatten(Builder& n) {
  n.compute([axis = n.integer("axis")](const Call& in) {
    return ops::flatten(in[0], axis == in[0].rank() ? in[0].rank() : in[0].resolve(axis));
  });
}

template <class Kind>
void with_axes(Builder& n) {
  n.attribute_as_input("axes", 1);
  n.compute(Kind{});
}

void transpose(Builder& n) { n.compute(graph::Transpose{n.find<Dims>("perm")}); }

void expand(Builder& n) { n.compute(graph::Expand{}); }

void slice(Builder& n) {
  n.attribute_as_input("starts", 1);
  n.attribute_as_input("ends", 2);
  n.attribute_as_input("axes", 3);
  require(n.has_input(1) && n.has_input(2), "the starts or the ends are missing");
  n.compute(graph::Slice{});
}

void split(Builder& n) {
  n.attribute_as_input("split", 1);
  const std::int64_t parts = n.output_count();
  require(n.find<std::int64_t>("num_outputs").value_or(parts) == parts,
          "num_outputs is not the number of outputs");
  n.compute(graph::Split{n.integer("axis"), parts});
}

void bit_cast(Builder& n) {
  const DType to = n.target_type();
  // A boolean must hold 0 or 1.
  const DType bits = to == DType::boolean ? DType::u8 : to;
  n.set_output(n.cast(
      n.call(n.inputs(), bits, same_shape([bits](const Call& in) { return in[0].bit_cast(bits); })),
      to));
}

}  // namespace

Operators view_operators() {
  static constexpr Operator rows[] = {
      {"BitCast", 26, bit_cast},   {"Expand", 8, expand},
      {"Flatten", 1, flatten},     {"Identity", 1, [](Builder& n) { n.set_output(n.input(0)); }},
      {"Reshape", 5, reshape},     {"Shape", 1, shape},
      {"Size", 1, size},           {"Slice", 1, slice},
      {"Split", 2, split},         {"Squeeze", 1, with_axes<graph::Squeeze>},
      {"Transpose", 1, transpose}, {"Unsqueeze", 1, with_axes<graph::Unsqueeze>},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
