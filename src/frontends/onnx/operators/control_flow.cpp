// Operators that run subgraphs.
#include <algorithm>
#include <ranges>
#include <utility>
#include <vector>

#include "frontends/onnx/operators.hpp"
#include "ops/host.hpp"

namespace anybf16::onnx_import {
namespace {

template <class T>
std::vector<T> joined(std::vector<T> a, const std::vector<T>& b) {
  a.append_range(b);
  return a;
}

std::vector<DType> input_types(const Builder& n, std::size_t first) {
  std::vector<DType> types;
  for (std::size_t i = first; i < n.inputs().size(); ++i) types.push_back(n.dtype(i));
  return types;
}

/// Makes the operator one node on `inputs` and on what its subgraphs capture.
void add_control(Builder& n, graph::Operation operation, Values inputs,
                 const std::vector<DType>& types,
                 std::initializer_list<const Subgraph*> subgraphs) {
  std::vector<graph::Subgraph> inner;
  for (const Subgraph* subgraph : subgraphs) {
    inputs = joined(std::move(inputs), subgraph->captured);
    inner.push_back(subgraph->inner);
  }
  n.set_outputs(n.add(std::move(operation), std::move(inputs), types, std::move(inner)));
}

void if_then_else(Builder& n) {
  const Subgraph yes = n.subgraph("then_branch", {});
  const Subgraph no = n.subgraph("else_branch", {});
  require(yes.output_types == no.output_types && !yes.output_types.empty(),
          "the branches differ in the number or the types of their outputs");
  add_control(n, graph::If{}, n.inputs(), yes.output_types, {&yes, &no});
}

bool holds_loop(const graph::Subgraph& subgraph) {
  return std::ranges::any_of(subgraph.graph->nodes, [](const graph::Node& node) {
    return node.as<graph::Loop>() != nullptr || std::ranges::any_of(node.subgraphs, holds_loop);
  });
}

/// For a body whose outputs from `first_collected` on are collected.
graph::EmptyOutputs empty_outputs(const Subgraph& body, std::size_t first_collected) {
  return {{body.output_shapes.begin() + first_collected, body.output_shapes.end()},
          !holds_loop(body.inner)};
}

void require_state(const Subgraph& body, std::span<const DType> state) {
  require(body.output_types.size() >= state.size() &&
              std::ranges::equal(state, body.output_types | std::views::take(state.size())),
          "the body's first outputs must have the types of the state that it takes");
}

void loop(Builder& n) {
  // The condition is the first part of the state.
  const std::vector<DType> state_types = joined({DType::boolean}, input_types(n, 2));
  const Subgraph body = n.subgraph("body", joined({DType::i64}, state_types));
  require_state(body, state_types);
  require(body.output_types.size() > 1, "the body has no output but its condition");
  Values inputs = n.inputs();
  inputs.resize(std::max<std::size_t>(inputs.size(), 2), no_value);
  add_control(n, graph::Loop{state_types.size() - 1, empty_outputs(body, state_types.size())},
              inputs, {body.output_types.begin() + 1, body.output_types.end()}, {&body});
}

std::vector<std::int64_t> list_of(const Builder& n, const std::string& name, std::size_t count) {
  const auto given = n.find<Tensor>(name);
  require(!given || std::cmp_equal(given->size(), count), "attribute {} must have {} entries",
          quote(name), count);
  return given ? ops::to_ints(*given) : std::vector<std::int64_t>(count);
}

std::vector<graph::ScanAxis> scan_axes(const Builder& n, const std::string& axes_name,
                                       const std::string& directions_name, std::size_t count) {
  const std::vector<std::int64_t> axes = list_of(n, axes_name, count);
  const std::vector<std::int64_t> directions = list_of(n, directions_name, count);
  std::vector<graph::ScanAxis> result(count);
  for (std::size_t i = 0; i < count; ++i) result[i] = {axes[i], directions[i] != 0};
  return result;
}

void scan(Builder& n) {
  const bool batched = n.version() == 8;
  require(!batched || !n.has_input(0), "sequence_lens is not supported");
  const std::size_t first = batched ? 1 : 0;
  const std::vector<DType> types = input_types(n, first);
  const auto scanned = static_cast<std::size_t>(n.integer("num_scan_inputs"));
  require(scanned >= 1 && scanned <= types.size(), "num_scan_inputs does not suit the inputs");
  const std::size_t carried = types.size() - scanned;
  const Subgraph body = n.subgraph("body", types);
  require_state(body, std::span(types).first(carried));
  require(!body.output_types.empty(), "the body has no output");

  const graph::Scan node{
      .carried = carried,
      .input_axes = scan_axes(n, "scan_input_axes",
                              batched ? "directions" : "scan_input_directions", scanned),
      .output_axes = scan_axes(n, "scan_output_axes", "scan_output_directions",
                               body.output_types.size() - carried),
      .if_empty = empty_outputs(body, carried),
      .batched = batched};
  add_control(n, node, {n.inputs().begin() + first, n.inputs().end()}, body.output_types, {&body});
}

void sequence_map(Builder& n) {
  const Subgraph body = n.subgraph("body", input_types(n, 0));
  require(!body.output_types.empty(), "the body has no output");
  add_control(n, graph::SequenceMap{n.inputs().size()}, n.inputs(), body.output_types, {&body});
}

}  // namespace

Operators control_flow_operators() {
  static constexpr Operator rows[] = {{"If", 1, if_then_else},
                                      {"Loop", 1, loop},
                                      {"Scan", 8, scan},
                                      {"SequenceMap", 17, sequence_map}};
  return rows;
}

}  // namespace anybf16::onnx_import
