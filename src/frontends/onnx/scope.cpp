#include "frontends/onnx/scope.hpp"

#include <algorithm>

#include "core/element.hpp"
#include "frontends/onnx/contributed.hpp"

namespace anybf16::onnx_import {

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

void Scope::import_graph(const onnx::GraphProto& proto,
                         const std::vector<std::pair<std::string, DType>>& inputs) {
  require(proto.sparse_initializer().empty(), "sparse initializers are not supported");
  graph_.shared = model_.shared_weights;
  for (const onnx::TensorProto& tensor : proto.initializer())
    initializers_[tensor.name()] = &tensor;
  for (const auto* list : {&proto.value_info(), &proto.output()}) {
    for (const onnx::ValueInfoProto& info : *list) {
      const int type = info.type().tensor_type().elem_type();
      if (type != onnx::TensorProto::UNDEFINED) declared_types_[info.name()] = type;
    }
  }
  for (const auto& [name, dtype] : inputs) {
    graph_.inputs.push_back(graph_.add_value(dtype));
    values_[name] = observed(graph_.inputs.back(), name);
  }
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
  std::vector<std::pair<std::string, DType>> inputs;
  inputs.reserve(input_types.size());
  for (const DType dtype : input_types) {
    inputs.emplace_back(proto.input(static_cast<int>(inputs.size())).name(), dtype);
  }
  graph::Graph graph;
  Scope inner(*this, graph);
  inner.outer_ = this;
  const std::int64_t earlier_loops = model_.loops_imported;
  inner.import_graph(proto, inputs);

  Subgraph result{{}, inner.captured_, {}, {}, model_.loops_imported > earlier_loops};
  for (const onnx::ValueInfoProto& output : proto.output())
    result.output_shapes.push_back(declared_shape(output));
  for (const ValueId output : graph.outputs)
    result.output_types.push_back(graph.values[output].dtype);
  result.executor = std::make_shared<graph::Executor>(std::move(graph), model_.optimize);
  return result;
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
  if (outside == no_value) return no_value;
  return values_[name] = capture(outside);
}

ValueId Scope::capture(ValueId outside) {
  const std::vector<graph::Value>& outer_values = outer_->graph_.values;
  const graph::Value& value = outer_values[outside];
  if (value.widened_from != no_value && outer_values[value.widened_from].constant)
    return cast(capture(value.widened_from), value.dtype, "captured weights");
  const ValueId inside = graph_.add_value(value.dtype, value.constant);
  if (value.constant) {
    graph_.shared.add(value.constant);
  } else {
    graph_.inputs.push_back(inside);
    captured_.push_back(outside);
  }
  return inside;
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
    const auto label = [&] { return graph::node_label(node.op_type(), name_of(node)); };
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

/// Exporters repeat constants and arithmetic on shapes in every layer. No operator is random: even
/// Dropout follows from its seed.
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
  return imported_[key] = import_node(node);
}

Values Scope::import_node(const onnx::NodeProto& node) {
  const Definition definition = model_.definition_of(node, opset_);
  if (definition.function != nullptr) {
    return inline_function(*definition.function, node, find_inputs(node), {});
  }
  require(definition.schema != nullptr, "the operator is not supported");
  Builder builder(*this, node, *definition.schema);
  require_implemented(node);
  if (node.op_type() == "Loop") ++model_.loops_imported;
  if (definition.standard->build == nullptr) {
    return inline_standard(*definition.schema, node, builder.inputs());
  }
  definition.standard->build(builder);
  return builder.outputs();
}

ValueId Scope::observed(ValueId value, const std::string& name) {
  if (!model_.observer || !prefix_.empty() || graph_.values[value].constant) return value;
  const auto function = [observer = model_.observer, name](const Call& in) {
    observer(name, in[0]);
    return in[0];
  };
  const ValueId result = graph_.add_value(graph_.values[value].dtype);
  graph_.nodes.push_back({"Identity", name, {value}, {result}, {}, function});
  return result;
}

ValueId Scope::cast(ValueId value, DType dtype, const std::string& name, const std::string& op) {
  const DType from = graph_.values[value].dtype;
  if (from == dtype) return value;
  const Program program = make_program([&](Expr x) { return anybf16::cast(x, dtype); }, from);
  const ValueId result = graph_.add_value(dtype);
  graph_.nodes.push_back({op, name, {value}, {result}, std::make_shared<Program>(program)});
  if (model_.optimize && graph_.values[value].constant && is_narrow_float(from) &&
      dtype == DType::f32)
    graph_.values[result].widened_from = value;
  return result;
}

}  // namespace anybf16::onnx_import
