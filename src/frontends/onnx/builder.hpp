// What an operator's definition sees: one ONNX node, and the graph that it adds its work to.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "anybf16/session.hpp"
#include "base/check.hpp"
#include "graph/builder.hpp"

namespace onnx {
class AttributeProto;
class NodeProto;
class OpSchema;
}  // namespace onnx

namespace anybf16::onnx_import {

using graph::Call;
using graph::no_value;
using graph::ValueId;
using graph::Values;

class Scope;

/// A graph from an attribute. Its inputs are its own, followed by `captured`.
struct Subgraph {
  graph::Subgraph inner;
  Values captured;
  std::vector<DType> output_types;
  /// As the file declares them. A free extent is negative.
  std::vector<std::optional<Dims>> output_shapes;
};

/// For a rare operator whose first output has the rank, or the shape, of its first input.
template <class Function>
graph::Opaque same_rank(Function function) {
  return {std::move(function), graph::Opaque::Keeps::rank};
}
template <class Function>
graph::Opaque same_shape(Function function) {
  return {std::move(function), graph::Opaque::Keeps::shape};
}

/// For an operator that may run as the model loads however large its result, or that never may.
template <class Function>
graph::Opaque folding(graph::Opaque::Folds folds, Function function) {
  return {.run = std::move(function), .folds = folds};
}

/// A typed node, or any function of a Call, which makes an opaque one.
struct Work {
  template <class Kind>
  Work(Kind kind) : operation(std::move(kind)) {}
  template <std::invocable<const Call&> Function>
  Work(Function function) : operation(graph::Opaque{std::move(function)}) {}

  graph::Operation operation;
};

class Builder : public graph::Builder {
 public:
  /// Throws if the node's inputs or attributes are not those of `schema`.
  Builder(Scope& scope, const onnx::NodeProto& node, const onnx::OpSchema& schema);

  /// The opset in which this version of the operator appeared.
  int version() const;

  // Attributes. T is std::int64_t, double, std::string, Dims or Tensor. Integers must fit 32 bits,
  // unless they are read as a Tensor.

  /// The attribute, or else the schema's default, or else nothing.
  template <class T>
  std::optional<T> find(const std::string& name) const;

  template <class T>
  T get(const std::string& name) const {
    std::optional<T> value = find<T>(name);
    require(value.has_value(), "attribute {} is missing", quote(name));
    return *std::move(value);
  }

  std::int64_t integer(const std::string& name) const { return get<std::int64_t>(name); }
  /// For the few, such as a seed or the end of a slice, that may need 64 bits.
  std::int64_t wide_integer(const std::string& name, std::int64_t otherwise) const;
  double real(const std::string& name) const { return get<double>(name); }
  /// False if this version has no such attribute.
  bool flag(const std::string& name) const { return find<std::int64_t>(name).value_or(0) != 0; }
  std::optional<DType> element_type(const std::string& name) const;
  /// The attribute "to", which must be there.
  DType target_type() const;

  /// The position in `choices` of a string attribute's value, as an E. Zero if there is none.
  template <class E = int>
  E choice(const std::string& name, std::initializer_list<std::string_view> choices) const {
    return static_cast<E>(position_in(name, choices));
  }

  /// Empty if there is no such attribute.
  std::vector<std::string> strings(const std::string& name) const;
  /// The type of the elements in an attribute that is a type, which must be there.
  DType elements_of(const std::string& name) const;

  Subgraph subgraph(const std::string& name, const std::vector<DType>& input_types) const;
  /// Adds the nodes of a graph of one input and one output. Without the attribute, returns `input`.
  ValueId inline_subgraph(const std::string& name, ValueId input);

  // Inputs and outputs.

  const Values& inputs() const { return inputs_; }
  /// no_value if it is omitted.
  ValueId input(std::size_t i) const { return i < inputs_.size() ? inputs_[i] : no_value; }
  bool has_input(std::size_t i) const { return input(i) != no_value; }
  DType dtype(std::size_t i = 0) const { return type_of(input(i)); }

  /// Input `i` if the file gives its value. This does not depend on any pass.
  const Tensor& constant_input(std::size_t i) const;

  /// Whether input `i` is an initializer of 4-bit integers, which have been widened to bytes.
  bool is_4_bit(int i) const;

  /// Does what the standard operator `name` would with these inputs, and with this node's
  /// attributes and outputs. Returns its first output.
  ValueId as_standard(std::string_view name, Values inputs);

  /// Old versions of many operators have an attribute where new ones have input `i`.
  void attribute_as_input(const std::string& name, std::size_t i);

  int output_count() const { return output_count_; }
  bool wants_output(int i) const;
  /// The type that the file gives for output `i`, if it gives one.
  std::optional<DType> declared_type(int i) const;

  const Values& outputs() const { return outputs_; }
  void set_outputs(Values values) { outputs_ = std::move(values); }
  void set_output(ValueId value) { outputs_ = {value}; }

  // Adding to the graph.

  Values call(Values inputs, const std::vector<DType>& types, Work work) {
    return add(std::move(work.operation), std::move(inputs), types);
  }
  ValueId call(Values inputs, DType type, Work work) {
    return add(std::move(work.operation), std::move(inputs), type);
  }

  // Shorthands for an operator that is one node on all its inputs.

  template <class Formula>
  void elementwise(const Formula& formula) {
    if constexpr (std::is_invocable_v<Formula, Expr>) {
      set_output(map(formula, input(0)));
    } else if constexpr (std::is_invocable_v<Formula, Expr, Expr>) {
      set_output(map(formula, input(0), input(1)));
    } else {
      set_output(map(formula, input(0), input(1), input(2)));
    }
  }

  /// `types` may go on past the outputs that the node has.
  void compute(std::vector<DType> types, Work work);
  void compute(DType type, Work work);
  /// Every output has the type of input 0.
  void compute(Work work);

 private:
  const onnx::AttributeProto* attribute(const std::string& name) const;
  int position_in(const std::string& name, std::initializer_list<std::string_view> choices) const;

  Scope& scope_;
  const onnx::NodeProto& node_;
  const onnx::OpSchema& schema_;
  Values inputs_;
  int output_count_;
  Values outputs_;
};

}  // namespace anybf16::onnx_import
