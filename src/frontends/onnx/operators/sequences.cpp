// Sequences and optionals.
#include <algorithm>
#include <vector>

#include "core/containers.hpp"
#include "core/host_memory.hpp"
#include "core/shapes.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

template <class Function>
void on_containers(Builder& n, DType dtype, Function function) {
  n.compute(dtype, graph::Opaque{.run = std::move(function),
                                 .folds = graph::Opaque::Folds::never,
                                 .takes_containers = true});
}

void sequence_empty(Builder& n) {
  const DType dtype = n.element_type("dtype").value_or(DType::f32);
  on_containers(n, dtype, [dtype](const Call&) { return make_sequence(dtype, {}); });
}

void sequence_construct(Builder& n) {
  on_containers(n, n.dtype(), [](const Call& in) {
    std::vector<Tensor> items;
    for (const Tensor* item : in.inputs()) items.push_back(*item);
    return make_sequence(in[0].dtype(), std::move(items));
  });
}

void sequence_length(Builder& n) {
  on_containers(n, DType::i64, [](const Call& in) {
    return ops::scalar(static_cast<double>(items_of(in[0]).size()), DType::i64);
  });
}

void sequence_at(Builder& n) {
  on_containers(n, n.dtype(), [](const Call& in) { return item_at(in[0], ops::to_int(in[1])); });
}

void sequence_insert(Builder& n) {
  on_containers(n, n.dtype(), [](const Call& in) {
    const std::int64_t position = in[2] ? ops::to_int(in[2]) : std::ssize(items_of(in[0]));
    return with_item(in.take(0), position, in[1]);
  });
}

void sequence_erase(Builder& n) {
  on_containers(n, n.dtype(), [](const Call& in) {
    const std::int64_t position = in[1] ? ops::to_int(in[1]) : -1;
    return without_item(in.take(0), position);
  });
}

void split_to_sequence(Builder& n) {
  n.compute(folding(graph::Opaque::Folds::never, [axis = n.integer("axis"),
                                                  keeps_axis = n.flag("keepdims")](const Call& in) {
    const std::int64_t extent = in[0].shape(axis);
    const bool is_even = !in[1] || in[1].rank() == 0;
    const std::vector<std::int64_t> lengths =
        in[1] ? ops::to_ints(in[1]) : std::vector<std::int64_t>{1};
    require(!is_even || lengths[0] > 0, "cannot split into parts of {}", is_even ? lengths[0] : 0);
    const std::int64_t count =
        is_even ? (extent > 0 ? (extent - 1) / lengths[0] + 1 : 0) : std::ssize(lengths);
    require_memory(element_count({count, sizeof(Tensor)}));
    std::vector<Tensor> items;
    std::int64_t start = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      const std::int64_t length = is_even ? std::min(lengths[0], extent - start) : lengths[i];
      items.push_back(in[1] || keeps_axis ? in[0].slice(axis, start, length)
                                          : in[0].at(axis, start));
      start += length;
    }
    require(start == extent, "the lengths add up to {}, but axis {} of {} is longer", start, axis,
            in[0]);
    return make_sequence(in[0].dtype(), std::move(items));
  }));
}

void concat_from_sequence(Builder& n) {
  on_containers(n, n.dtype(),
                [axis = n.integer("axis"), stacks = n.flag("new_axis")](const Call& in) {
                  const std::span<const Tensor> items = items_of(in[0]);
                  require(!items.empty(), "an empty sequence cannot be joined");
                  if (stacks) return ops::stack({items.begin(), items.end()}, axis);
                  std::vector<const Tensor*> parts;
                  for (const Tensor& item : items) parts.push_back(&item);
                  return ops::concat(parts, axis);
                });
}

void make_optional(Builder& n) {
  if (n.has_input(0)) return n.set_output(n.input(0));
  const DType dtype = n.elements_of("type");
  on_containers(n, dtype, [dtype](const Call&) { return empty_optional(dtype); });
}

void optional_has_element(Builder& n) {
  on_containers(n, DType::boolean, [](const Call& in) {
    return ops::scalar(in[0] && !is_empty_optional(in[0]), DType::boolean);
  });
}

void optional_get_element(Builder& n) {
  on_containers(n, n.dtype(), [](const Call& in) {
    require(!is_empty_optional(in[0]), "the optional is empty");
    return in.take(0);
  });
}

}  // namespace

Operators sequence_operators() {
  static constexpr Operator rows[] = {
      {"ConcatFromSequence", 11, concat_from_sequence},
      {"Optional", 15, make_optional},
      {"OptionalGetElement", 15, optional_get_element},
      {"OptionalHasElement", 15, optional_has_element},
      {"SequenceAt", 11, sequence_at},
      {"SequenceConstruct", 11, sequence_construct},
      {"SequenceEmpty", 11, sequence_empty},
      {"SequenceErase", 11, sequence_erase},
      {"SequenceInsert", 11, sequence_insert},
      {"SequenceLength", 11, sequence_length},
      {"SplitToSequence", 11, split_to_sequence},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
