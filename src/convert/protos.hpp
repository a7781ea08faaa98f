// Walking ONNX messages.
#pragma once

#include <onnx/onnx_pb.h>

#include <algorithm>
#include <ranges>
#include <string>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "frontends/onnx/model.hpp"

namespace anybf16::conversion {

using onnx::AttributeProto;
using onnx::GraphProto;
using onnx::ModelProto;
using onnx::NodeProto;
using onnx::TensorProto;
using onnx_import::full_name;
using onnx_import::Nodes;

using Names = std::unordered_set<std::string>;

/// A name like `wanted` that was not in `taken`, and now is.
inline std::string claim_name(Names& taken, const std::string& wanted) {
  std::string name = wanted;
  for (std::size_t i = taken.size(); !taken.insert(name).second; ++i)
    name = wanted + "_" + std::to_string(i);
  return name;
}

/// Null if the node has none of that name.
inline const AttributeProto* find_attribute(const NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &AttributeProto::name);
  return found != node.attribute().end() ? &*found : nullptr;
}

inline std::int64_t integer_attribute(const NodeProto& node, std::string_view name) {
  const AttributeProto* attribute = find_attribute(node, name);
  return attribute != nullptr ? attribute->i() : 0;
}

inline bool is_float_type(int type) {
  return type == TensorProto::BFLOAT16 || type == TensorProto::FLOAT ||
         type == TensorProto::FLOAT16 || type == TensorProto::DOUBLE;
}

/// Whether the value of `attribute` is an element type.
inline bool names_a_type(const AttributeProto& attribute) {
  const std::string& name = attribute.name();
  return attribute.type() == AttributeProto::INT &&
         (name == "to" || name == "stash_type" || name.ends_with("dtype") ||
          name.ends_with("datatype") || name.ends_with("precision"));
}

/// Calls `visit` on each graph in the attributes of `node`.
template <class Node, class Visit>
void for_each_subgraph(Node& node, const Visit& visit) {
  if constexpr (std::is_const_v<Node>) {
    for (const AttributeProto& attribute : node.attribute()) {
      if (attribute.has_g()) visit(attribute.g());
      for (const GraphProto& graph : attribute.graphs()) visit(graph);
    }
  } else {
    for (AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) visit(*attribute.mutable_g());
      for (GraphProto& graph : *attribute.mutable_graphs()) visit(graph);
    }
  }
}

/// The nodes of `graph` and of its subgraphs, each after those that make its inputs.
inline void list_nodes(const GraphProto& graph, std::vector<const NodeProto*>& nodes) {
  for (const NodeProto& node : graph.node()) {
    for_each_subgraph(node, [&](const GraphProto& inner) { list_nodes(inner, nodes); });
    nodes.push_back(&node);
  }
}

/// Calls `visit` on every message of type T inside `message`, wherever the format allows one.
template <class T, class Visit>
void for_each_message(google::protobuf::Message& message, const Visit& visit) {
  if (message.GetDescriptor() == T::descriptor()) visit(static_cast<T&>(message));
  const auto& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const auto* field : fields) {
    if (field->message_type() == nullptr) continue;
    if (!field->is_repeated()) {
      for_each_message<T>(*reflection.MutableMessage(&message, field), visit);
      continue;
    }
    for (int i = 0; i < reflection.FieldSize(message, field); ++i)
      for_each_message<T>(*reflection.MutableRepeatedMessage(&message, field, i), visit);
  }
}

}  // namespace anybf16::conversion
