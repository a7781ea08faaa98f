#include "graph/executor.hpp"

#include <algorithm>
#include <chrono>

#include "base/check.hpp"
#include "core/context.hpp"
#include "graph/passes/passes.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"

namespace anybf16::graph {
namespace {

Graph prepared(Graph graph, bool optimize) {
  for (const auto pass : {remove_dead_nodes, fold_constants, fuse_elementwise, delay_constant_nodes,
                          join_products, pack_weights}) {
    if (optimize) pass(graph);
  }
  upload_constants(graph);
  graph.shared = {};
  return graph;
}

void run_traced(const Node& node, const Call& call, Trace& trace) {
  NodeTrace record{node.op, node.name, {}, {}};
  Context context = current_context();
  context.log = &record.kernels;
  const ContextScope scope(context);
  const auto start = std::chrono::steady_clock::now();
  node.run(call);
  ops::finish();
  record.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  record.result = to_string(call.outputs()[0]);
  trace.push_back(std::move(record));
}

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

Executor::Executor(Graph graph, bool optimize)
    : optimize_(optimize), graph_(prepared(std::move(graph), optimize)), plan_(graph_, optimize) {
  for (const Node& node : graph_.nodes) {
    most_inputs_ = std::max(most_inputs_, node.inputs.size());
    most_outputs_ = std::max(most_outputs_, node.outputs.size());
  }
}

std::vector<Tensor> Executor::run(std::vector<Tensor> inputs, Trace* trace) const {
  Interruptible::poll();  // The body of a loop may have no nodes.
  std::vector<Tensor> slots(plan_.slot_count);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const ValueId id = graph_.inputs[i];
    require(inputs[i].dtype() == graph_.values[id].dtype, "input {} of a graph must be {}, not {}",
            i, graph_.values[id].dtype, inputs[i]);
    slots[plan_.slots[id]] = std::move(inputs[i]);
  }
  const auto find = [&](ValueId id, int slot) {
    if (slot != MemoryPlan::no_slot) return &std::as_const(slots)[slot];
    return id == no_value ? &Call::omitted : &graph_.values[id].constant;
  };

  std::vector<const Tensor*> arguments(most_inputs_);
  std::vector<Tensor*> movable(most_inputs_);
  std::vector<Tensor> results(most_outputs_);
  auto input = plan_.inputs.begin();
  auto update = plan_.updates.begin();
  for (std::size_t n = 0; n < graph_.nodes.size(); ++n, ++update) {
    const Node& node = graph_.nodes[n];
    const std::size_t count = node.inputs.size();
    for (std::size_t i = 0; i < count; ++i, ++input) {
      arguments[i] = find(input->value, input->slot);
      movable[i] = input->movable ? &slots[input->slot] : nullptr;
    }
    const Call call({arguments.data(), count}, {movable.data(), count},
                    {results.data(), node.outputs.size()});
    trace != nullptr ? run_traced(node, call, *trace) : node.run(call);

    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      if (results[i] && !optimize_) results[i] = ops::copy(results[i]);
      slots[*update++] = std::move(results[i]);
    }
    while (*update != MemoryPlan::no_slot) slots[*update++].reset();
    if (n % 8 == 7) Interruptible::poll();
  }

  std::vector<Tensor> outputs;
  outputs.reserve(graph_.outputs.size());
  for (const ValueId id : graph_.outputs) outputs.push_back(*find(id, plan_.slots[id]));
  return outputs;
}

}  // namespace anybf16::graph
