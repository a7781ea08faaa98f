#include <algorithm>
#include <set>

#include "graph/passes/passes.hpp"

namespace anybf16::graph {
namespace {

const Program& program_of(const Node& node) { return *node.as<Elementwise>()->program; }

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
    return program_->call(program_of(node), arguments);
  }

  void finish(Expr result, Editor& editor, Node& node) {
    program_->finish(result);
    editor.fuse(node, Elementwise{program_}, inputs_);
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
         program_of(a).code().size() + program_of(b).code().size() <= Program::max_instructions;
}

/// Layers repeat their programs, and one copy of each is likelier to be in cache.
void share_equal_programs(Editor& editor) {
  const auto precedes = [](const auto& a, const auto& b) {
    return std::ranges::lexicographical_compare(a->code(), b->code());
  };
  std::set<std::shared_ptr<const Program>, decltype(precedes)> programs;
  for (Node& node : editor.nodes()) {
    if (auto* map = node.as<Elementwise>()) map->program = *programs.insert(map->program).first;
  }
}

}  // namespace

void fuse_elementwise(Editor& editor) {
  for (Node& node : editor.nodes()) {
    if (!node.as<Elementwise>()) continue;
    const auto can_absorb = [&](ValueId id) {
      const Node* producer = editor.producer_of_kind<Elementwise>(id);
      return producer != nullptr && editor.uses(id) == std::ranges::count(node.inputs, id) &&
             fit_together(*producer, node);
    };
    for (auto input = node.inputs.begin();
         (input = std::ranges::find_if(node.inputs, can_absorb)) != node.inputs.end();) {
      Joiner joiner(editor.graph());
      joiner.finish(joiner.add(node, *input, joiner.add(*editor.producer(*input))), editor, node);
    }
  }
  share_equal_programs(editor);
}

}  // namespace anybf16::graph
