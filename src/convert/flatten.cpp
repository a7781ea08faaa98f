#include <onnx/defs/schema.h>

#include <utility>

#include "anybf16/interrupt.hpp"
#include "base/check.hpp"
#include "convert/steps.hpp"

namespace anybf16::conversion {
namespace {

/// The new names of the values of one graph, or of one call of a function.
struct Renaming {
  const Renaming* outer = nullptr;
  int depth = 0;
  std::string prefix = {};
  std::unordered_map<std::string, std::string> names = {};

  std::string operator()(const std::string& name) const {
    if (name.empty()) return name;
    if (const auto found = names.find(name); found != names.end()) return found->second;
    require(outer != nullptr, "{} is not defined before it is used", quote(name));
    return (*outer)(name);
  }
};

/// ONNX lets a function import another opset only if that changes none of its operators.
void require_same_meaning(const onnx::FunctionProto& function, int own_opset, int model_opset) {
  GraphProto body;
  *body.mutable_node() = function.node();
  std::vector<const NodeProto*> nodes;
  list_nodes(body, nodes);
  for (const NodeProto* node : nodes) {
    const auto schema_in = [&](int opset) {
      return onnx::OpSchemaRegistry::Schema(full_name(*node), opset);
    };
    require(schema_in(own_opset) == schema_in(model_opset),
            "function {} has {} of opset {}, which is not that of the model's opset {}",
            quote(function.name()), quote(node->op_type()), own_opset, model_opset);
  }
}

class Flattener {
 public:
  explicit Flattener(ModelProto& model) : model_(model), functions_(model) {
    // The main graph keeps its names.
    const GraphProto& graph = model.graph();
    for (const auto& input : graph.input()) taken_.insert(input.name());
    for (const auto& tensor : graph.initializer()) taken_.insert(tensor.name());
    for (const auto& tensor : graph.sparse_initializer()) taken_.insert(tensor.values().name());
    for (const NodeProto& node : graph.node())
      taken_.insert(node.output().begin(), node.output().end());
  }

  void flatten(GraphProto& graph, Renaming scope) {
    const auto define_once = [&](std::string& name) {
      name = scope.names.contains(name) ? scope(name) : define(scope, name);
    };
    for (auto& input : *graph.mutable_input()) define_once(*input.mutable_name());
    for (auto& tensor : *graph.mutable_initializer()) define_once(*tensor.mutable_name());
    for (auto& tensor : *graph.mutable_sparse_initializer())
      define_once(*tensor.mutable_values()->mutable_name());
    add_nodes(std::exchange(*graph.mutable_node(), {}), scope, *graph.mutable_node());
    for (auto& output : *graph.mutable_output()) output.set_name(scope(output.name()));
    auto& infos = *graph.mutable_value_info();
    google::protobuf::erase_if(infos,
                               [&](auto& info) { return !scope.names.contains(info.name()); });
    for (auto& info : infos) info.set_name(scope(info.name()));
  }

 private:
  std::string define(Renaming& scope, const std::string& name) {
    if (name.empty()) return name;
    const std::string unique = scope.depth == 0 ? name : claim_name(taken_, scope.prefix + name);
    require(scope.names.emplace(name, unique).second, "{} is defined twice", quote(name));
    return unique;
  }

  void add_nodes(Nodes nodes, Renaming& scope, Nodes& flat) {
    onnx_import::require_shallow(scope.depth);
    for (NodeProto& node : nodes) {
      require(--node_budget_ >= 0, "the model has too many nodes");
      Interruptible::poll();
      for (std::string& input : *node.mutable_input()) input = scope(input);
      if (const onnx::FunctionProto* function = functions_.called_by(node)) {
        add_call(*function, node, scope, flat);
        continue;
      }
      for_each_subgraph(node, [&](GraphProto& graph) {
        flatten(graph, {&scope, scope.depth + 1, scope.prefix});
      });
      for (std::string& output : *node.mutable_output()) output = define(scope, output);
      if (!scope.prefix.empty()) node.clear_name();  // Runtimes refuse a name that is repeated.
      const bool is_constant = full_name(node) == "Constant" && node.output_size() == 1;
      for (AttributeProto& attribute : *node.mutable_attribute()) {
        if (attribute.has_t()) attribute.mutable_t()->set_name(is_constant ? node.output(0) : "");
      }
      *flat.Add() = std::move(node);
    }
  }

  void add_call(const onnx::FunctionProto& function, const NodeProto& call, Renaming& scope,
                Nodes& flat) {
    require(
        call.input_size() <= function.input_size() && call.output_size() <= function.output_size(),
        "a call of {} has too many inputs or outputs", quote(function.name()));
    for (const auto& opset : function.opset_import()) {
      if (std::ranges::count(model_.opset_import(), opset.domain(),
                             &onnx::OperatorSetIdProto::domain) == 0)
        *model_.add_opset_import() = opset;
    }
    Renaming body{nullptr, scope.depth + 1, function.name() + "/"};
    for (int i = 0; i < function.input_size(); ++i)
      body.names[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    const int opset = onnx_import::standard_opset(model_.opset_import(), 0);
    const int own_opset = onnx_import::standard_opset(function.opset_import(), opset);
    if (own_opset != opset) require_same_meaning(function, own_opset, opset);
    add_nodes(onnx_import::bound_body(function, call), body, flat);
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty()) continue;
      NodeProto& result = *flat.Add();
      result.set_op_type("Identity");
      result.add_input(body(function.output(i)));
      result.add_output(define(scope, call.output(i)));
    }
  }

  ModelProto& model_;
  onnx_import::Functions functions_;
  Names taken_;
  std::int64_t node_budget_ = onnx_import::max_nodes;
};

}  // namespace

void flatten(ModelProto& model) {
  Flattener(model).flatten(*model.mutable_graph(), {});
  model.clear_functions();
}

}  // namespace anybf16::conversion
