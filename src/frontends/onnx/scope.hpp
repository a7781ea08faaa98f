#pragma once

#include <memory_resource>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontends/onnx/builder.hpp"
#include "frontends/onnx/model.hpp"

namespace anybf16::onnx_import {

/// An input of a graph. A free extent is negative, and without a shape the rank is free too.
struct GraphInput {
  std::string name;
  DType dtype;
  std::optional<Dims> shape = {};
};

/// Nothing if the rank is free, or is more than a tensor can have.
std::optional<Dims> fixed_extents(const std::optional<std::vector<Extent>>& declared);

/// The names of one ONNX graph or one call of a function, as its nodes are added to a Graph.
class Scope {
 public:
  /// The model's main graph.
  Scope(Model& model, graph::Graph& graph);

  Model& model() const { return model_; }
  graph::Graph& graph() const { return graph_; }

  /// Adds `proto` to the graph. Its first inputs, which these describe, become the graph's.
  void import_graph(const onnx::GraphProto& proto, const std::vector<GraphInput>& inputs);

  Subgraph import_subgraph(const onnx::GraphProto& proto, const std::vector<DType>& input_types);

  /// Adds the nodes of a graph of one input and one output to this one.
  ValueId inline_graph(const onnx::GraphProto& proto, ValueId input);

  Values find_inputs(const onnx::NodeProto& node);
  std::optional<DType> declared_type(const std::string& name) const;
  bool is_4_bit(const std::string& name) const;
  /// The node's own name, or else that of its first output.
  std::string name_of(const onnx::NodeProto& node) const;

  /// Adds a node with this name, unless `value` has that type.
  ValueId cast(ValueId value, DType dtype, const std::string& name);

 private:
  Scope(Scope& parent, graph::Graph& graph);

  void declare(const onnx::GraphProto& proto);
  ValueId find(const std::string& name);
  /// The value in this subgraph that stands for one in the graph around it.
  ValueId capture(ValueId outside);
  void import_nodes(const Nodes& nodes);
  Values import_once(const onnx::NodeProto& node);
  Values import_node(const onnx::NodeProto& node);
  ValueId observed(ValueId value, const std::string& name);
  // In functions.cpp.

  /// Adds the body of a function, node by node.
  Values inline_function(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                         const Values& inputs, Attributes defaults);
  /// Adds a standard operator's function body, which works in f32 and rounds once at its end.
  Values inline_standard(const onnx::OpSchema& schema, const onnx::NodeProto& call, Values inputs);

  Model& model_;
  graph::Graph& graph_;
  int opset_;
  int depth_ = 0;
  std::string prefix_;
  /// For a subgraph, where other names come from, and the values taken from there.
  Scope* outer_ = nullptr;
  Values captured_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::string, ValueId> values_{&memory_};
  /// The outputs of each node, by all that they depend on.
  std::pmr::unordered_map<std::pmr::string, Values> imported_{&memory_};
  /// Read when first used.
  std::unordered_map<std::string, const onnx::TensorProto*> initializers_;
  std::unordered_map<std::string, int> declared_types_;
};

}  // namespace anybf16::onnx_import
