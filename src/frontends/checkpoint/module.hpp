// Adding the nodes of one named part of a model to its graph.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "frontends/checkpoint/architecture.hpp"
#include "frontends/checkpoint/weights.hpp"
#include "graph/builder.hpp"

namespace anybf16::checkpoint {

using graph::no_value;
using graph::ValueId;
using graph::Values;

/// A part such as "model.layers.3.mlp". Its nodes bear that name, and its tensors start with it.
class Module {
 public:
  Module(const Architecture& model, Weights& weights, graph::Graph& graph, std::string name)
      : model_(model), weights_(weights), graph_(graph), name_(std::move(name)) {}

  Module operator[](std::string_view part) const {
    return {model_, weights_, graph_, name_of(part)};
  }
  Module operator[](std::int64_t index) const { return (*this)[std::to_string(index)]; }
  /// The same part, whose nodes go to a subgraph.
  Module within(graph::Graph& subgraph) const { return {model_, weights_, subgraph, name_}; }

  const Architecture& model() const { return model_; }

  // Tensors.

  bool has(std::string_view part) const { return weights_.has(name_of(part)); }
  Tensor tensor(std::string_view part, const Dims& shape) const {
    return weights_.take(name_of(part), shape);
  }
  Tensor item(std::string_view part, const Dims& shape, std::int64_t index) const {
    return weights_.take_item(name_of(part), shape, index);
  }
  ValueId constant(const Tensor& x) const { return graph_.add_constant(x); }
  ValueId parameter(std::string_view part, const Dims& shape) const {
    return constant(tensor(part, shape));
  }
  ValueId integers(const Dims& values) const;

  // Nodes.

  graph::Builder builder(std::string_view op) const { return {graph_, {std::string(op), name_}}; }
  DType type_of(ValueId x) const { return graph_.values[x].dtype; }

  /// A node with one output, which has the type of its first input.
  template <class Kind>
  ValueId add(const Kind& node, const Values& inputs) const {
    return builder(Kind::kind).add(node, inputs, type_of(inputs[0]));
  }

  template <class Kind>
  Values add(const Kind& node, const Values& inputs, const std::vector<DType>& types) const {
    return builder(Kind::kind).add(node, inputs, types);
  }

  template <class Formula, class... Ids>
  ValueId map(const Formula& formula, Ids... values) const {
    return builder(graph::Elementwise::kind).map(formula, values...);
  }

  ValueId cast(ValueId x, DType dtype) const {
    return builder(graph::Elementwise::kind).cast(x, dtype);
  }
  ValueId sum(ValueId a, ValueId b) const;
  ValueId product(ValueId a, ValueId b) const;
  /// `factor` is not rounded to the type of `x`.
  ValueId scaled(ValueId x, double factor) const;
  ValueId activate(ValueId x) const;

  /// An extent of 0 stays as it is.
  ValueId reshape(ValueId x, const Dims& shape) const {
    return add(graph::Reshape{}, {x, integers(shape)});
  }
  ValueId transpose(ValueId x, const Dims& order) const {
    return add(graph::Transpose{order}, {x});
  }
  /// Along the last axis.
  Values split(ValueId x, const Dims& lengths) const;

  /// x times the transpose of `matrix`.
  ValueId multiply(ValueId x, const Tensor& matrix, bool may_quantize = true) const;

  // What the part is, if it has no parts but its tensors.

  ValueId linear(ValueId x, std::int64_t inputs, std::int64_t outputs, bool has_bias = false) const;
  /// Along the last axis, in the model's form.
  ValueId norm(ValueId x, std::int64_t size) const;
  /// x / rms(x) * scale along the last axis, in the type of x. `scale` is optional.
  ValueId rms_norm(ValueId x, ValueId scale, double epsilon) const;

 private:
  std::string name_of(std::string_view part) const {
    return name_.empty() ? std::string(part) : name_ + "." + std::string(part);
  }

  const Architecture& model_;
  Weights& weights_;
  graph::Graph& graph_;
  std::string name_;
};

}  // namespace anybf16::checkpoint
