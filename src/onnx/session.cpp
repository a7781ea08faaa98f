#include "anybf16/session.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/float_environment.hpp"
#include "core/host_memory.hpp"
#include "onnx/scope.hpp"
#include "onnx/signature.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"

namespace anybf16 {
namespace {

using onnx_import::Model;
using onnx_import::Signature;

std::optional<std::vector<Extent>> declared_shape(const onnx::ValueInfoProto& info) {
  if (!info.type().tensor_type().has_shape()) return std::nullopt;
  std::vector<Extent> shape;
  for (const auto& dim : info.type().tensor_type().shape().dim()) {
    // Some exporters write -1 for a free extent.
    const bool fixed = dim.has_dim_value() && dim.dim_value() >= 0;
    shape.push_back(fixed ? Extent(dim.dim_value()) : Extent(dim.dim_param()));
  }
  return shape;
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
  std::vector<std::pair<std::string, DType>> inputs;
  for (const auto* list : {&signature.required, &signature.optional}) {
    for (const TensorInfo& input : *list) inputs.emplace_back(input.name, input.dtype);
  }
  graph::Graph graph;
  onnx_import::Scope(model, graph).import_graph(model.proto.graph(), inputs);
  return graph;
}

Context context_for(const SessionOptions& options) {
  require(options.threads.value_or(1) >= 1, "the number of threads must be at least 1, not {}",
          options.threads.value_or(1));
  return {&ops::backend_named(options.device), options.threads.value_or(0), options.reproducible};
}

}  // namespace

struct InferenceSession::State {
  static std::shared_ptr<const State> load(io::ProtoFile file, const Context& context,
                                           bool optimize) {
    const ContextScope scope(context);
    const DefaultFloatEnvironment environment;
    Model model(std::move(file), optimize);
    Signature signature = read_signature(model);
    graph::Executor executor(import_main_graph(model, signature), optimize);

    std::vector<TensorInfo> outputs;
    const graph::Graph& graph = executor.graph();
    for (const onnx::ValueInfoProto& output : model.proto.graph().output()) {
      const DType dtype = graph.values[graph.outputs[outputs.size()]].dtype;
      outputs.push_back({output.name(), dtype, declared_shape(output)});
    }
    release_idle_memory();
    return std::make_shared<State>(context, std::move(signature), std::move(outputs),
                                   std::move(executor));
  }

  Context context;
  Signature signature;
  std::vector<TensorInfo> outputs;
  graph::Executor executor;
};

InferenceSession::InferenceSession(const std::filesystem::path& model,
                                   const SessionOptions& options) {
  const Context context = context_for(options);
  state_ =
      with_context([&] { return quote(model.string()); },
                   [&] { return State::load(io::ProtoFile(model), context, options.optimize); });
}

InferenceSession InferenceSession::from_bytes(std::string model, const SessionOptions& options) {
  return InferenceSession(State::load(io::ProtoFile(io::Contents::hold(std::move(model))),
                                      context_for(options), options.optimize));
}

const std::vector<TensorInfo>& InferenceSession::inputs() const {
  return state_->signature.required;
}

const std::vector<TensorInfo>& InferenceSession::outputs() const { return state_->outputs; }

const Device& InferenceSession::device() const { return state_->context.backend->device(); }

int InferenceSession::threads() const {
  const ContextScope scope(state_->context);
  return thread_limit();
}

std::vector<Tensor> InferenceSession::run_in_place(Feeds feeds, Trace* trace) const {
  const ContextScope scope(state_->context);
  const DefaultFloatEnvironment environment;
  const Backend& backend = *state_->context.backend;
  std::vector<Tensor> inputs = state_->signature.bind(feeds);
  feeds.clear();
  for (Tensor& input : inputs) input = ops::moved_to(backend, input);
  std::vector<Tensor> outputs;
  try {
    outputs = state_->executor.run(std::move(inputs), trace);
  } catch (const Error&) {
    ops::finish();  // A fault on the device came first, and must not be left for the next run.
    throw;
  }
  ops::finish();
  return outputs;
}

std::vector<Tensor> InferenceSession::run_on_device(const Feeds& feeds, Trace* trace) const {
  std::vector<Tensor> outputs = run_in_place(feeds, trace);
  const ContextScope scope(state_->context);
  const Backend& backend = *state_->context.backend;
  for (Tensor& output : outputs) {
    if (!output.is_contiguous() || !output.is_sole_owner()) output = ops::copy(output);
    output = ops::moved_to(backend, output);
  }
  ops::finish();
  return outputs;
}

std::vector<Tensor> InferenceSession::run(const Feeds& feeds, Trace* trace) const {
  std::vector<Tensor> outputs = run_on_device(feeds, trace);
  for (Tensor& output : outputs) output = to_host(output);
  return outputs;
}

}  // namespace anybf16
