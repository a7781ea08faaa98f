#include "frontends/onnx/scope.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "frontends/onnx/contributed.hpp"

namespace anybf16::onnx_import {

std::optional<Dims> fixed_extents(const std::optional<std::vector<Extent>>& declared) {
  if (!declared || declared->size() > max_rank) return std::nullopt;
  Dims shape;
  for (const Extent& extent : *declared) {
    const auto* fixed = std::get_if<std::int64_t>(&extent);
    shape.push_back(fixed != nullptr ? *fixed : -1);
  }
  return shape;
}

Scope::Scope(Model& model, graph::Graph& graph)
    : model_(model), graph_(graph), opset_(standard_opset(model.proto.opset_import(), 0)) {}

Scope::Scope(Scope& parent, graph::Graph& graph)
    : model_(parent.model_),
      graph_(graph),
      opset_(parent.opset_),
      depth_(parent.depth_ + 1),
      prefix_(parent.prefix_) {
  require_shallow(depth_);
}

void Scope::declare(const onnx::GraphProto& proto) {
  require(proto.sparse_initializer().empty(), "sparse initializers are not supported");
  for (const onnx::TensorProto& tensor : proto.initializer())
    initializers_[tensor.name()] = &tensor;
  for (const auto* list : {&proto.value_info(), &proto.output()}) {
    for (const onnx::ValueInfoProto& info : *list) {
      const int type = info.type().tensor_type().elem_type();
      if (type != onnx::TensorProto::UNDEFINED) declared_types_[info.name()] = type;
    }
  }
}

void Scope::import_graph(const onnx::GraphProto& proto, const std::vector<GraphInput>& inputs) {
  declare(proto);
  for (const auto& [name, dtype, shape] : inputs)
    values_[name] = observed(graph::Builder(graph_, {}).add_input(dtype, shape), name);
  values_.reserve(proto.node_size());
  imported_.reserve(proto.node_size());
  import_nodes(proto.node());
  for (const onnx::ValueInfoProto& output : proto.output()) {
    const ValueId value = find(output.name());
    require(value != no_value, "output {} has no value", quote(output.name()));
    const DType actual = graph_.values[value].dtype;
    const DType declared = declared_type(output.name()).value_or(actual);
    require(declared == actual || (is_float(declared) && is_float(actual)),
            "output {} is declared as {}, but its node gives {}", quote(output.name()), declared,
            actual);
    // Inside a function body that is widened to f32, a subgraph's types must stay as they come.
    graph_.outputs.push_back(depth_ == 0 ? cast(value, declared, output.name()) : value);
  }
}

Subgraph Scope::import_subgraph(const onnx::GraphProto& proto,
                                const std::vector<DType>& input_types) {
  require(proto.input_size() == std::ssize(input_types), "graph {} has {} inputs, but needs {}",
          quote(proto.name()), proto.input_size(), input_types.size());
  std::vector<GraphInput> inputs;
  inputs.reserve(input_types.size());
  for (const DType dtype : input_types) {
    inputs.push_back({proto.input(static_cast<int>(inputs.size())).name(), dtype});
  }
  const auto graph = std::make_shared<graph::Graph>();
  Scope inner(*this, *graph);
  inner.outer_ = this;
  inner.import_graph(proto, inputs);
  Subgraph result{{graph, inner.captured_.size()}, inner.captured_, {}, {}};
  for (const onnx::ValueInfoProto& output : proto.output())
    result.output_shapes.push_back(fixed_extents(declared_shape(output)));
  for (const ValueId output : graph->outputs)
    result.output_types.push_back(graph->values[output].dtype);
  return result;
}

ValueId Scope::inline_graph(const onnx::GraphProto& proto, ValueId input) {
  require(proto.input_size() == 1 && proto.output_size() == 1,
          "graph {} must have one input and one output", quote(proto.name()));
  Scope inner(*this, graph_);
  inner.outer_ = this;
  inner.declare(proto);
  inner.values_[proto.input(0).name()] = input;
  inner.import_nodes(proto.node());
  return inner.find(proto.output(0).name());
}

ValueId Scope::find(const std::string& name) {
  if (const auto known = values_.find(name); known != values_.end()) return known->second;
  if (const auto stored = initializers_.find(name); stored != initializers_.end()) {
    return values_[name] = graph_.add_constant(
               with_context([&] { return "tensor " + quote(name); },
                            [&] { return model_.file.tensor(*stored->second); }));
  }
  require(outer_ != nullptr,
          "{} is not defined before it is used: it is missing, or the nodes are out of order or in "
          "a cycle",
          quote(name));
  const ValueId outside = outer_->find(name);
  if (outside == no_value || &outer_->graph_ == &graph_) return outside;
  return values_[name] = capture(outside);
}

ValueId Scope::capture(ValueId outside) {
  const graph::Value& value = outer_->graph_.values[outside];
  if (value.constant) return graph_.add_constant(value.constant);
  captured_.push_back(outside);
  return graph::Builder(graph_, {}).add_input(value.dtype);
}

Values Scope::find_inputs(const onnx::NodeProto& node) {
  Values inputs;
  for (const std::string& name : node.input())
    inputs.push_back(name.empty() ? no_value : find(name));
  return inputs;
}

std::optional<DType> Scope::declared_type(const std::string& name) const {
  const auto declared = declared_types_.find(name);
  if (declared == declared_types_.end()) return std::nullopt;
  return io::dtype_from_onnx(declared->second);
}

bool Scope::is_4_bit(const std::string& name) const {
  const auto stored = initializers_.find(name);
  if (stored != initializers_.end()) return io::is_4_bit(*stored->second);
  return outer_ != nullptr && outer_->is_4_bit(name);
}

std::string Scope::name_of(const onnx::NodeProto& node) const {
  return prefix_ + (node.name().empty() && node.output_size() > 0 ? node.output(0) : node.name());
}

void Scope::import_nodes(const Nodes& nodes) {
  for (const onnx::NodeProto& node : nodes) {
    const auto label = [&] { return graph::label_of({node.op_type(), name_of(node)}); };
    with_context(label, [&] {
      Interruptible::poll();
      require(--model_.node_budget >= 0, "the model has too many nodes");
      const Values outputs = import_once(node);
      for (int i = 0; i < node.output_size(); ++i) {
        const std::string& name = node.output(i);
        if (name.empty()) continue;
        require(i < std::ssize(outputs) && outputs[i] != no_value, "there is no output {}", i);
        if (!values_.emplace(name, observed(outputs[i], name)).second)
          fail("{} is defined twice", quote(name));
      }
    });
  }
}

/// Exporters repeat constants and arithmetic on shapes in every layer.
Values Scope::import_once(const onnx::NodeProto& node) {
  const bool has_body = std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_g) ||
                        model_.definition_of(node, opset_).function != nullptr;
  if (!model_.optimize || has_body) return import_node(node);
  std::pmr::string key;
  const auto add = [&](auto number) {
    key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  add(node.input_size());
  add(node.output_size());
  for (const ValueId input : find_inputs(node)) add(input);
  for (const std::string& output : node.output()) {
    const auto declared = declared_types_.find(output);
    add(output.empty() ? -1 : declared == declared_types_.end() ? 0 : declared->second);
  }
  for (const onnx::AttributeProto& attribute : node.attribute()) {
    add(attribute.ByteSizeLong());
    key += attribute.SerializeAsString();
  }
  key += full_name(node);
  if (const auto known = imported_.find(key); known != imported_.end()) return known->second;
  const std::size_t before = graph_.nodes.size();
  Values outputs = import_node(node);
  const auto may_vary = [](const graph::Node& added) {
    return added.as<graph::Opaque>() &&
           added.as<graph::Opaque>()->folds == graph::Opaque::Folds::never;
  };
  if (std::ranges::none_of(std::span(graph_.nodes).subspan(before), may_vary))
    imported_[key] = outputs;
  return outputs;
}

Values Scope::import_node(const onnx::NodeProto& node) {
  const Definition definition = model_.definition_of(node, opset_);
  if (definition.function != nullptr) {
    return inline_function(*definition.function, node, find_inputs(node), {});
  }
  require(definition.schema != nullptr, "the operator is not supported");
  Builder builder(*this, node, *definition.schema);
  require_implemented(node);
  if (definition.standard->build == nullptr) {
    return inline_standard(*definition.schema, node, builder.inputs());
  }
  definition.standard->build(builder);
  return builder.outputs();
}

ValueId Scope::observed(ValueId value, const std::string& name) {
  if (!model_.observer || !prefix_.empty() || graph_.values[value].constant) return value;
  graph::Opaque node = same_shape([observer = model_.observer, name](const Call& in) {
    observer(name, in[0]);
    return in[0];
  });
  node.takes_containers = true;
  return graph::Builder(graph_, {"Identity", name})
      .add(std::move(node), {value}, graph_.values[value].dtype);
}

ValueId Scope::cast(ValueId value, DType dtype, const std::string& name) {
  return graph::Builder(graph_, {"Cast", name}).cast(value, dtype);
}

}  // namespace anybf16::onnx_import
