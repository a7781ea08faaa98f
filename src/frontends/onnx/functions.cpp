// Inlining a model's own functions, and the function bodies of standard operators.
#include <onnx/defs/function.h>
#include <onnx/defs/schema.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/element.hpp"
#include "frontends/onnx/scope.hpp"

namespace anybf16::onnx_import {
namespace {

/// Replaces references to the caller's attributes by their values, and drops those that have none.
void bind_attributes(Nodes& nodes, const Attributes& values) {
  for (onnx::NodeProto& node : nodes) {
    auto& attributes = *node.mutable_attribute();
    for (auto attribute = attributes.begin(); attribute != attributes.end();) {
      if (attribute->ref_attr_name().empty()) {
        if (attribute->has_g()) bind_attributes(*attribute->mutable_g()->mutable_node(), values);
        ++attribute;
      } else if (const auto value = values.find(attribute->ref_attr_name());
                 value != values.end()) {
        const std::string name = attribute->name();
        *attribute = *value->second;
        (attribute++)->set_name(name);
      } else {
        attribute = attributes.erase(attribute);
      }
    }
  }
}

onnx::FunctionProto body_of(const onnx::OpSchema& schema, const onnx::NodeProto& call,
                            const std::vector<onnx::TypeProto>& input_types, int opset) {
  if (const onnx::FunctionProto* fixed = schema.GetFunction(opset)) return *fixed;
  onnx::FunctionProto body;
  require(schema.BuildContextDependentFunction(
              onnx::FunctionBodyBuildContextImpl(call, input_types), body, opset),
          "its inputs and attributes do not suit each other");
  return body;
}

const std::string& type_name(const std::vector<onnx::OpSchema::FormalParameter>& formals,
                             std::size_t i) {
  return formals[std::min(i, formals.size() - 1)].GetTypeStr();
}

}  // namespace

Nodes bound_body(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                 Attributes others) {
  for (const auto* list : {&function.attribute_proto(), &call.attribute()}) {
    for (const onnx::AttributeProto& attribute : *list) others[attribute.name()] = &attribute;
  }
  Nodes nodes = function.node();
  bind_attributes(nodes, others);
  return nodes;
}

Values Scope::inline_function(const onnx::FunctionProto& function, const onnx::NodeProto& call,
                              const Values& inputs, Attributes defaults) {
  require(std::ranges::all_of(inputs | std::views::drop(function.input_size()),
                              [](ValueId extra) { return extra == no_value; }),
          "{} is the wrong number of inputs", inputs.size());
  Scope body(*this, graph_);
  body.opset_ = standard_opset(function.opset_import(), opset_);
  body.prefix_ = name_of(call) + "/";
  for (int i = 0; i < function.input_size(); ++i) {
    body.values_[function.input(i)] = i < std::ssize(inputs) ? inputs[i] : no_value;
  }
  body.import_nodes(bound_body(function, call, std::move(defaults)));

  Values outputs;
  for (int i = 0; i < std::min(call.output_size(), function.output_size()); ++i) {
    outputs.push_back(call.output(i).empty() ? no_value : body.find(function.output(i)));
  }
  return outputs;
}

Values Scope::inline_standard(const onnx::OpSchema& schema, const onnx::NodeProto& call,
                              Values inputs) {
  std::unordered_map<std::string, DType> narrow_types;  // By the schema's name for the type.
  std::vector<onnx::TypeProto> types(inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i] == no_value) continue;
    if (const DType dtype = graph_.values[inputs[i]].dtype; is_narrow_float(dtype)) {
      narrow_types.emplace(type_name(schema.inputs(), i), dtype);
      inputs[i] = cast(inputs[i], DType::f32, name_of(call));
    }
    types[i].mutable_tensor_type()->set_elem_type(
        io::dtype_to_onnx(graph_.values[inputs[i]].dtype));
  }
  Attributes defaults;
  for (const auto& [name, formal] : schema.attributes()) {
    if (formal.default_value.has_type()) defaults[name] = &formal.default_value;
  }

  Values outputs = inline_function(body_of(schema, call, types, opset_), call, inputs, defaults);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == no_value || graph_.values[outputs[i]].dtype != DType::f32) continue;
    // An output whose type no input fixes, such as a first state, has the type that the file gives.
    const auto narrow = narrow_types.find(type_name(schema.outputs(), i));
    const DType dtype = narrow != narrow_types.end()
                            ? narrow->second
                            : declared_type(call.output(static_cast<int>(i))).value_or(DType::f32);
    outputs[i] = cast(outputs[i], dtype, name_of(call));
  }
  return outputs;
}

}  // namespace anybf16::onnx_import
