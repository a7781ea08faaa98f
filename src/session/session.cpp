#include "anybf16/session.hpp"

#include "base/float_environment.hpp"
#include "core/containers.hpp"
#include "core/host_memory.hpp"
#include "frontends/checkpoint/architecture.hpp"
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

graph::PrepareOptions prepare_options(const SessionOptions& options) {
  const int bits = options.weights == WeightFormat::int4   ? 4
                   : options.weights == WeightFormat::int8 ? 8
                                                           : 0;
  return {.optimize = options.optimize, .weight_bits = bits, .on_progress = options.on_progress};
}

LoadedModel load_onnx(io::ProtoFile file, const graph::PrepareOptions& options) {
  LoadedModel loaded = [&] {
    onnx_import::Model model(file, options.optimize || options.weight_bits != 0);
    return LoadedModel(model, options);
  }();
  release_idle_memory();
  file.detach_tensors();
  return loaded;
}

LoadedModel load_checkpoint(const std::filesystem::path& folder,
                            const graph::PrepareOptions& options) {
  checkpoint::Imported imported = checkpoint::import_checkpoint(folder);
  const std::vector<io::Contents> files = imported.files;
  LoadedModel loaded(std::move(imported), options);
  release_idle_memory();
  for (const io::Contents& file : files) file.detach_tensors();
  return loaded;
}

}  // namespace

struct InferenceSession::State {
  /// Calls `load` in the context.
  template <class Load>
  static std::shared_ptr<const State> make(const Context& context, const Load& load) {
    const ContextScope scope(context);
    const DefaultFloatEnvironment environment;
    return std::make_shared<State>(context, load());
  }

  Context context;
  LoadedModel model;
};

InferenceSession::InferenceSession(const std::filesystem::path& model,
                                   const SessionOptions& options) {
  const auto load = [&] {
    return std::filesystem::is_directory(model)
               ? load_checkpoint(model, prepare_options(options))
               : load_onnx(io::ProtoFile(model), prepare_options(options));
  };
  state_ = State::make(context_for(options),
                       [&] { return with_context([&] { return quote(model.string()); }, load); });
}

InferenceSession InferenceSession::from_bytes(std::string model, const SessionOptions& options) {
  return InferenceSession(State::make(context_for(options), [&] {
    return load_onnx(io::ProtoFile(io::Contents::hold(std::move(model))), prepare_options(options));
  }));
}

std::vector<std::string> supported_architectures() { return checkpoint::model_types(); }

const checkpoint::CacheRules& SessionInternals::cache_rules(const InferenceSession& session) {
  return session.state_->model.cache_rules;
}

const graph::Graph& SessionInternals::graph_of(const InferenceSession& session) {
  return session.state_->model.graph;
}

InferenceSession SessionInternals::draft_of(const InferenceSession& session) {
  return InferenceSession(InferenceSession::State::make(session.state_->context, [&] {
    LoadedModel draft = session.state_->model;
    draft.graph = graph::draft_of(draft.graph);
    return draft;
  }));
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
  std::vector<Tensor> inputs = session.state_->model.signature.bind(feeds);
  feeds.clear();
  return run(session, std::move(inputs), options);
}

std::vector<Tensor> SessionInternals::run(const InferenceSession& session,
                                          std::vector<Tensor> inputs,
                                          const graph::RunOptions& options) {
  const InferenceSession::State& state = *session.state_;
  Context context = state.context;
  context.reproducible |= options.reproducible;
  const ContextScope scope(context);
  const DefaultFloatEnvironment environment;
  const Backend& backend = *state.context.backend;
  for (Tensor& input : inputs) {
    if (input) input = ops::moved_to(backend, input);
  }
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
    output = with_each_tensor(std::move(output), [&](const Tensor& x) {
      return ops::moved_to(backend, x.is_contiguous() && x.is_sole_owner() ? x : ops::copy(x));
    });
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
