#include "graph/executor.hpp"

#include <chrono>
#include <map>
#include <utility>

#include "base/check.hpp"
#include "core/containers.hpp"
#include "core/context.hpp"
#include "graph/plan.hpp"
#include "graph/print.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

void run_traced(const Graph& graph, const Node& node, const Call& call, Trace& trace) {
  NodeTrace record{node.origin.op, node.origin.name, {}, {}};
  Context context = current_context();
  context.log = &record.kernels;
  const ContextScope scope(context);
  const auto start = std::chrono::steady_clock::now();
  node.run(call);
  ops::finish();
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  record.result = to_string(call.outputs()[0]);
  record.definition = to_string(graph, node);
  trace.push_back(std::move(record));
}

/// Tests the shape rules, in a run that is not optimised and so does not rely on them.
class ShapeCheck {
 public:
  void check(const Node& node, const Value& value, const Tensor& actual) {
    require((!value.shape || agree(*value.shape, actual.shape())) &&
                (value.elements == nullptr || agree(*value.elements, ops::to_dims(actual))),
            "{}: internal error: its shape rule did not foresee {}", label_of(node.origin), actual);
  }

 private:
  bool agree(const Dims& foreseen, const Dims& actual) {
    return std::ranges::equal(foreseen, actual, [&](std::int64_t said, std::int64_t found) {
      if (said == any_number) return true;
      return found == (is_known(said) ? said : symbols_.try_emplace(said, found).first->second);
    });
  }

  std::map<std::int64_t, std::int64_t> symbols_;
};

}  // namespace

void run_and_finish(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    ops::finish();
    throw;
  }
  ops::finish();
}

std::vector<Tensor> run(const Graph& graph, std::vector<Tensor> inputs, const RunOptions& options) {
  // What texts allocate does not follow from the shapes of the inputs.
  std::optional<Arena> arena =
      options.texts.rows.empty() ? graph.plan->arena_for(inputs) : std::nullopt;
  if (!arena) return run_subgraph(graph, std::move(inputs), options);
  Context context = current_context();
  context.arena = &*arena;
  const ContextScope scope(context);
  std::vector<Tensor> outputs = run_subgraph(graph, std::move(inputs), options);
  graph.plan->learn_from(*arena);
  return outputs;
}

std::vector<Tensor> run_subgraph(const Graph& graph, std::vector<Tensor> inputs,
                                 const RunOptions& options) {
  const Plan& plan = *graph.plan;
  Interruptible::poll();  // The body of a loop may have no nodes.
  std::vector<Tensor> slots(plan.slot_count);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph.inputs[i];
    require(!inputs[i] || inputs[i].dtype() == graph.values[id].dtype,
            "input {} of a graph must be {}, not {}", i, graph.values[id].dtype, inputs[i]);
    slots[plan.slots[id]] = std::move(inputs[i]);
  }
  const auto find = [&](ValueId id, int slot) {
    if (slot != Plan::no_slot) return &std::as_const(slots)[slot];
    return &graph.constant(id);
  };

  std::vector<const Tensor*> arguments(plan.most_inputs);
  std::vector<Tensor*> movable(plan.most_inputs);
  std::vector<Tensor> results(plan.most_outputs);
  ShapeCheck shapes;
  auto input = plan.inputs.begin();
  auto update = plan.updates.begin();
  for (std::size_t n = 0; n < graph.nodes.size(); ++n, ++update) {
    const Node& node = graph.nodes[n];
    const std::size_t count = node.inputs.size();
    for (std::size_t i = 0; i < count; ++i, ++input) {
      arguments[i] = find(input->value, input->slot);
      movable[i] = input->movable ? &slots[input->slot] : nullptr;
    }
    const Call call({arguments.data(), count}, {movable.data(), count},
                    {results.data(), node.outputs.size()}, node.subgraphs, options.caches,
                    options.texts);
    options.trace != nullptr ? run_traced(graph, node, call, *options.trace) : node.run(call);

    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (!plan.optimized && results[i] && !is_container(results[i])) {
        shapes.check(node, graph.values[node.outputs[i]], results[i]);
        results[i] = ops::copy(results[i]);
      }
      slots[*update++] = std::move(results[i]);
    }
    while (*update != Plan::no_slot) slots[*update++].reset();
    if (n % 8 == 7) Interruptible::poll();
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const ValueId id : graph.outputs) outputs.push_back(*find(id, plan.slots[id]));
  return outputs;
}

}  // namespace anybf16::graph
