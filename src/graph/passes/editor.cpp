#include "graph/passes/editor.hpp"

#include <algorithm>
#include <iterator>
#include <ranges>
#include <utility>

#include "core/element.hpp"

namespace anybf16::graph {

Editor::Editor(Graph& graph, SharedWeights& shared, int weight_bits)
    : graph_(graph), shared_(shared), weight_bits_(weight_bits), uses_(graph.count_uses()) {
  fit_to_values();
  for (Node& node : std::exchange(graph.nodes, {})) {
    const auto position = nodes_.insert(nodes_.end(), std::move(node));
    for (const ValueId output : position->outputs) producers_[output] = position;
  }
}

void Editor::finish() {
  graph_.nodes.assign(std::move_iterator(nodes_.begin()), std::move_iterator(nodes_.end()));
}

void Editor::fit_to_values() {
  uses_.resize(graph_.values.size());
  producers_.resize(graph_.values.size(), nodes_.end());
}

Node* Editor::producer(ValueId id) const {
  return id != no_value && producers_[id] != nodes_.end() ? &*producers_[id] : nullptr;
}

std::optional<Operands> Editor::step(ValueId id, Op op) const {
  const Node* node = producer_of_kind<Elementwise>(id);
  if (node == nullptr) return std::nullopt;
  const auto code = node->as<Elementwise>()->program->code();
  if (code.back().op != op || code.back().rounding != Rounding::nearest_even) return std::nullopt;
  Operands found{no_value, no_value, no_value};
  for (int i = 0; const int slot : code.back().operands()) {
    if (code[slot].op != Op::input) return std::nullopt;
    found[i++] = node->inputs[code[slot].immediate];
  }
  return found;
}

ValueId Editor::narrow_source(ValueId id) const {
  const std::optional<Operands> cast = step(id, Op::cast);
  const bool widens = cast && type_of(id) == DType::f32 && is_narrow_float(type_of((*cast)[0]));
  return widens ? (*cast)[0] : no_value;
}

bool Editor::is_last_axis(ValueId id, std::int64_t axis) const {
  const Dims* shape = graph_.shape(id);
  return axis == -1 || (shape != nullptr && axis == shape->size() - 1);
}

ValueId Editor::add_constant(const Tensor& constant) {
  const ValueId id = graph_.add_constant(constant);
  fit_to_values();
  return id;
}

ValueId Editor::insert_before(const Node& place, Operation operation, Values inputs, DType type) {
  const ValueId id = graph_.add_value(type);
  fit_to_values();
  add_uses(inputs);
  producers_[id] = nodes_.insert(producers_[place.outputs[0]],
                                 {std::move(operation), std::move(inputs), {id}, {}, place.origin});
  return id;
}

void Editor::replace(Node& node, Operation operation, Values inputs) {
  node.operation = std::move(operation);
  add_uses(inputs);
  drop_uses(std::exchange(node.inputs, std::move(inputs)));
}

void Editor::replace_input(Node& node, std::size_t position, ValueId with) {
  add_uses({with});
  drop_uses({std::exchange(node.inputs[position], with)});
}

void Editor::fuse(Node& node, Operation operation, Values inputs) {
  node.operation = std::move(operation);
  add_uses(inputs);
  Origin later = node.origin;
  for (Origin& gone : drop_uses(std::exchange(node.inputs, std::move(inputs)))) {
    // One operator of the model may have become several nodes.
    const bool is_same = gone.name == later.name && later.op.starts_with(gone.op);
    if (!is_same) node.origin.op.insert(0, gone.op + "+");
    later = std::move(gone);
  }
}

void Editor::take_outputs(Node& node, Values outputs) {
  const Position position = producers_[node.outputs[0]];
  for (const ValueId old : node.outputs) producers_[old] = nodes_.end();
  for (const ValueId id : outputs) {
    if (Node* old = producer(id)) erase(*old);
    producers_[id] = position;
  }
  node.outputs = std::move(outputs);
}

void Editor::erase(Node& node) {
  Values inputs = std::move(node.inputs);
  unlink(producers_[node.outputs[0]]);
  drop_uses(std::move(inputs));
}

void Editor::unlink(Position node) {
  for (const ValueId output : node->outputs) producers_[output] = nodes_.end();
  nodes_.erase(node);
}

void Editor::add_uses(const Values& ids) {
  for (const ValueId id : ids) {
    if (id != no_value) ++uses_[id];
  }
}

std::vector<Origin> Editor::drop_uses(Values ids) {
  std::vector<Origin> gone;
  while (!ids.empty()) {
    const ValueId id = ids.back();
    ids.pop_back();
    if (id == no_value || --uses_[id] > 0) continue;
    graph_.values[id].constant.reset();
    Node* node = producer(id);
    if (node == nullptr ||
        std::ranges::any_of(node->outputs, [&](ValueId x) { return uses_[x] > 0; }))
      continue;
    ids.append_range(node->inputs);
    gone.push_back(std::move(node->origin));
    unlink(producers_[id]);
  }
  return gone;
}

}  // namespace anybf16::graph
