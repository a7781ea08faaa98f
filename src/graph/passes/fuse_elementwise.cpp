#include <algorithm>
#include <set>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

/// A program under construction, with the values that are its inputs.
class Joiner {
 public:
  explicit Joiner(const Graph& graph) : graph_(graph) {}

  /// Adds the code of `node`. Its input `replaced`, if it has one, is `replacement`.
  Expr add(const Node& node, ValueId replaced = no_value, Expr replacement = {}) {
    std::vector<Expr> arguments;
    arguments.reserve(node.inputs.size());
    for (const ValueId id : node.inputs)
      arguments.push_back(id == replaced ? replacement : load(id));
    return program_->call(*node.program, arguments);
  }

  void finish(Expr result, Node& node) {
    program_->finish(result);
    node.program = program_;
    node.inputs = inputs_;
  }

 private:
  Expr load(ValueId id) {
    const Value& value = graph_.values[id];
    // A program needs one input, to give it a shape.
    if (value.constant && value.constant.rank() == 0 && !inputs_.empty()) {
      return program_->constant_at(value.constant.data(), value.dtype);
    }
    const auto position = std::ranges::find(inputs_, id) - inputs_.begin();
    if (position == std::ssize(inputs_)) inputs_.push_back(id);
    return program_->input(static_cast<int>(position), value.dtype);
  }

  const Graph& graph_;
  std::shared_ptr<Program> program_ = std::make_shared<Program>();
  std::vector<ValueId> inputs_;
};

bool fit_together(const Node& a, const Node& b) {
  return a.inputs.size() + b.inputs.size() - 1 <= Program::max_inputs &&
         a.program->code().size() + b.program->code().size() <= Program::max_instructions;
}

/// Layers repeat their programs, and one copy of each is likelier to be in cache.
void share_equal_programs(Graph& graph) {
  const auto precedes = [](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a->code(), b->code());
  };
  std::set<std::shared_ptr<const Program>, decltype(precedes)> programs;
  for (Node& node : graph.nodes) {
    if (node.program) node.program = *programs.insert(node.program).first;
  }
}

}  // namespace

void fuse_elementwise(Graph& graph) {
  std::vector<int> uses = graph.count_uses();
  std::vector<Node*> producers(graph.values.size());

  for (Node& node : graph.nodes) {
    if (!node.program) continue;
    const auto can_absorb = [&](ValueId id) {
      return producers[id] != nullptr && uses[id] == std::ranges::count(node.inputs, id) &&
             fit_together(*producers[id], node);
    };
    for (auto input = node.inputs.begin();
         (input = std::ranges::find_if(node.inputs, can_absorb)) != node.inputs.end();) {
      Node& producer = *producers[*input];
      for (const Node* old : {&producer, &node}) {
        for (const ValueId id : old->inputs) --uses[id];
      }
      Joiner joiner(graph);
      joiner.finish(joiner.add(node, *input, joiner.add(producer)), node);
      for (const ValueId id : node.inputs) ++uses[id];
      if (producer.name != node.name || producer.op != node.op)
        node.op = producer.op + "+" + node.op;
      producer.outputs.clear();
    }
    producers[node.outputs[0]] = &node;
  }
  std::erase_if(graph.nodes, [](const Node& node) { return node.outputs.empty(); });
  share_equal_programs(graph);
}

}  // namespace anybf16::graph
