#include "anybf16/session.hpp"

#include "base/float_environment.hpp"
#include "core/host_memory.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"
#include "session/internals.hpp"
#include "session/loaded_model.hpp"

namespace anybf16 {
namespace {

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
    const auto import = [&] {
      onnx_import::Model model(file, optimize);
      return onnx_import::LoadedModel(model);
    };
    auto state = std::make_shared<State>(context, import());
    release_idle_memory();
    file.detach_tensors();
    return state;
  }

  Context context;
  onnx_import::LoadedModel model;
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
  return state_->model.signature.required;
}

const std::vector<TensorInfo>& InferenceSession::outputs() const { return state_->model.outputs; }

const Device& InferenceSession::device() const { return state_->context.backend->device(); }

int InferenceSession::threads() const {
  const ContextScope scope(state_->context);
  return thread_limit();
}

std::vector<Tensor> SessionInternals::run(const InferenceSession& session, Feeds feeds,
                                          const graph::RunOptions& options) {
  const InferenceSession::State& state = *session.state_;
  const ContextScope scope(state.context);
  const DefaultFloatEnvironment environment;
  const Backend& backend = *state.context.backend;
  std::vector<Tensor> inputs = state.model.signature.bind(feeds);
  feeds.clear();
  for (Tensor& input : inputs) input = ops::moved_to(backend, input);
  std::vector<Tensor> outputs;
  graph::run_and_finish(
      [&] { outputs = graph::run(state.model.graph, std::move(inputs), options); });
  return outputs;
}

std::vector<Tensor> InferenceSession::run_in_place(Feeds feeds, Trace* trace) const {
  return SessionInternals::run(*this, std::move(feeds), {.trace = trace});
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
