#include "session/loaded_model.hpp"

#include <unordered_map>

#include "frontends/onnx/scope.hpp"

namespace anybf16 {
namespace {

using onnx_import::declared_shape;
using onnx_import::Model;

TensorInfo info_of(const onnx::ValueInfoProto& declared, DType dtype) {
  return {declared.name(), dtype, declared_shape(declared),
          onnx_import::inside_optional(declared.type()).has_sequence_type(),
          declared.type().has_optional_type()};
}

Signature read_signature(Model& model) {
  std::unordered_map<std::string, const onnx::TensorProto*> initializers;
  for (const auto& tensor : model.proto.graph().initializer())
    initializers[tensor.name()] = &tensor;
  Signature signature;
  for (const onnx::ValueInfoProto& input : model.proto.graph().input()) {
    const auto initializer = initializers.find(input.name());
    const bool has_default = initializer != initializers.end();
    // Before IR version 4, every weight had to be listed as an input.
    if (has_default && model.proto.ir_version() < 4) continue;
    with_context(
        [&] { return "input " + quote(input.name()); },
        [&] {
          const onnx::TypeProto& type = onnx_import::inside_containers(input.type());
          require(type.has_tensor_type(),
                  "only tensors, and sequences and optionals of them, are supported");
          const DType dtype = io::dtype_from_onnx(type.tensor_type().elem_type());
          (has_default ? signature.optional : signature.required).push_back(info_of(input, dtype));
          if (has_default) signature.defaults.push_back(model.file.tensor(*initializer->second));
        });
  }
  return signature;
}

graph::Graph import_main_graph(Model& model, const Signature& signature) {
  std::vector<onnx_import::GraphInput> inputs;
  inputs.reserve(signature.required.size() + signature.optional.size());
  for (const TensorInfo& input : signature.required) {
    const bool is_tensor = !input.is_sequence && !input.is_optional;
    inputs.push_back({input.name, input.dtype,
                      is_tensor ? onnx_import::fixed_extents(input.shape) : std::nullopt});
  }
  // Nothing checks that a default has the declared shape.
  for (const TensorInfo& input : signature.optional) inputs.push_back({input.name, input.dtype});
  graph::Graph graph;
  onnx_import::Scope(model, graph).import_graph(model.proto.graph(), inputs);
  return graph;
}

}  // namespace

LoadedModel::LoadedModel(Model& model, const graph::PrepareOptions& options)
    : signature(read_signature(model)), graph(import_main_graph(model, signature)) {
  graph::prepare(graph, options);
  for (const onnx::ValueInfoProto& output : model.proto.graph().output()) {
    const DType dtype = graph.values[graph.outputs[outputs.size()]].dtype;
    outputs.push_back(info_of(output, dtype));
  }
}

LoadedModel::LoadedModel(checkpoint::Imported imported, const graph::PrepareOptions& options)
    : graph(std::move(imported.graph)),
      outputs(std::move(imported.outputs)),
      cache_rules(std::move(imported.rules)) {
  signature.required = std::move(imported.inputs);
  graph::prepare(graph, options);
}

}  // namespace anybf16
