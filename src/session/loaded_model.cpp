#include "session/loaded_model.hpp"

#include <unordered_map>

#include "frontends/onnx/scope.hpp"
#include "graph/prepare.hpp"

namespace anybf16::onnx_import {
namespace {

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
    with_context([&] { return "input " + quote(input.name()); },
                 [&] {
                   require(input.type().has_tensor_type(),
                           "only tensors are supported, not sequences, maps or optionals");
                   const DType dtype = io::dtype_from_onnx(input.type().tensor_type().elem_type());
                   (has_default ? signature.optional : signature.required)
                       .push_back({input.name(), dtype, declared_shape(input)});
                   if (has_default)
                     signature.defaults.push_back(model.file.tensor(*initializer->second));
                 });
  }
  return signature;
}

graph::Graph import_main_graph(Model& model, const Signature& signature) {
  std::vector<GraphInput> inputs;
  inputs.reserve(signature.required.size() + signature.optional.size());
  for (const TensorInfo& input : signature.required)
    inputs.push_back({input.name, input.dtype, fixed_extents(input.shape)});
  // Nothing checks that a default has the declared shape.
  for (const TensorInfo& input : signature.optional) inputs.push_back({input.name, input.dtype});
  graph::Graph graph;
  Scope(model, graph).import_graph(model.proto.graph(), inputs);
  return graph;
}

}  // namespace

LoadedModel::LoadedModel(Model& model)
    : signature(read_signature(model)), graph(import_main_graph(model, signature)) {
  graph::prepare(graph, model.optimize);
  for (const onnx::ValueInfoProto& output : model.proto.graph().output()) {
    const DType dtype = graph.values[graph.outputs[outputs.size()]].dtype;
    outputs.push_back({output.name(), dtype, declared_shape(output)});
  }
}

}  // namespace anybf16::onnx_import
