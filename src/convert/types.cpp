// The element type of each value. Only types are needed, and libonnx's inference would lose them
// wherever it cannot work out a shape.
#include <onnx/defs/schema.h>

#include <cctype>

#include "convert/rules.hpp"
#include "convert/steps.hpp"

namespace anybf16::conversion {
namespace {

constexpr int unknown = TensorProto::UNDEFINED;

/// From a name like "tensor(int64)".
int type_named(std::string name) {
  if (!name.starts_with("tensor(")) return unknown;
  name = name.substr(7, name.size() - 8);
  for (char& letter : name) letter = static_cast<char>(std::toupper(letter));
  TensorProto::DataType type = TensorProto::UNDEFINED;
  return TensorProto::DataType_Parse(name, &type) ? type : unknown;
}

class TypeFinder {
 public:
  explicit TypeFinder(int opset) : opset_(opset) {}

  void add_graph(const GraphProto& graph) {
    for (const auto* list : {&graph.input(), &graph.value_info(), &graph.output()}) {
      for (const onnx::ValueInfoProto& info : *list) {
        int& type = values[info.name()].type;
        if (type == unknown) type = info.type().tensor_type().elem_type();
      }
    }
    for (const TensorProto& tensor : graph.initializer())
      values[tensor.name()] = {tensor.data_type(), &tensor};
    for (const auto& tensor : graph.sparse_initializer()) values[tensor.values().name()] = {};
    for (const NodeProto& node : graph.node()) add_node(node);
  }

  Values values = {{"", {}}};

 private:
  void add_node(const NodeProto& node) {
    for_each_subgraph(node, [&](const GraphProto& graph) { add_graph(graph); });
    for (int i = 0; i < node.output_size(); ++i) {
      if (node.output(i).empty()) continue;
      const int derived = output_type(node, i);
      Value& value = values[node.output(i)];
      if (derived != unknown) value.type = derived;
      const AttributeProto* tensor = find_attribute(node, "value");
      if (full_name(node) == "Constant" && tensor != nullptr) value.constant = &tensor->t();
    }
  }

  int output_type(const NodeProto& node, int i) {
    const std::string name = full_name(node);
    const onnx::OpSchema* schema = onnx::OpSchemaRegistry::Schema(name, opset_);
    if (schema == nullptr || schema->outputs().empty()) {
      const bool like_input = i == 0 && node.input_size() > 0 && rule_for(node).runs_in_f16();
      return like_input ? values[node.input(0)].type : unknown;
    }
    for (const AttributeProto& attribute : node.attribute()) {
      if (attribute.name() == "value") return attribute.t().data_type();
      if (attribute.name().starts_with("value_float")) return TensorProto::FLOAT;
      if (attribute.name().starts_with("value_int")) return TensorProto::INT64;
      if (names_a_type(attribute) && (attribute.name() == "to" || attribute.name() == "dtype"))
        return static_cast<int>(attribute.i());
      const int position = name == "Loop" ? i + 1 : i;
      if (attribute.has_g() && position < attribute.g().output_size())
        return values[attribute.g().output(position).name()].type;
    }
    const auto formal = [](const auto& formals, int j) -> const onnx::OpSchema::FormalParameter& {
      return formals[std::min<std::size_t>(j, formals.size() - 1)];
    };
    const auto& output = formal(schema->outputs(), i);
    if (output.GetTypes().size() == 1) return type_named(**output.GetTypes().begin());
    for (int j = 0; j < node.input_size() && !schema->inputs().empty(); ++j) {
      const auto& input = formal(schema->inputs(), j);
      const int type = values[node.input(j)].type;
      if (input.GetTypeStr() == output.GetTypeStr() && input.GetIsHomogeneous() && type != unknown)
        return type;
    }
    return unknown;
  }

  int opset_;
};

}  // namespace

Values find_values(const ModelProto& model) {
  TypeFinder finder(onnx_import::standard_opset(model.opset_import(), 0));
  finder.add_graph(model.graph());
  return std::move(finder.values);
}

}  // namespace anybf16::conversion
