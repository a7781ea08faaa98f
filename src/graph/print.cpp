#include "graph/print.hpp"

#include <fmt/ranges.h>

#include <ranges>
#include <vector>

#include "base/check.hpp"

namespace anybf16::graph {
namespace {

template <class Range, class Show>
std::string listed(const Range& items, const Show& show, std::string_view separator = ", ") {
  return fmt::format("{}", fmt::join(items | std::views::transform(show), separator));
}

std::string type_of(const Value& value) {
  if (!value.shape) return std::string(name_of(value.dtype));
  const auto show = [](std::int64_t extent) {
    return is_known(extent) ? std::to_string(extent) : fmt::format("s{}", first_symbol - extent);
  };
  return fmt::format("{}[{}]", value.dtype, listed(*value.shape, show, ","));
}

std::string name_of(const Graph& graph, ValueId id) {
  if (id == no_value) return "none";
  const Tensor& constant = graph.constant(id);
  if (!constant) return fmt::format("%{}", id);
  if (constant.is_on_host() && constant.rank() <= 1 && graph.integers(id))
    return anybf16::to_string(*graph.integers(id));
  constexpr std::string_view formats[] = {"", " in panels", " in 12-bit panels"};
  return fmt::format("constant {}{}", constant,
                     formats[static_cast<int>(constant.buffer()->format())]);
}

std::string names_of(const Graph& graph, const Values& ids) {
  return listed(ids, [&](ValueId id) { return name_of(graph, id); });
}

std::string lines_of(const Graph& graph, const std::string& indent);

std::string lines_of(const Graph& graph, const Node& node, const std::string& indent) {
  const auto call = [&](const auto& operation) {
    std::string text = fmt::format("{}({})", operation.kind, names_of(graph, node.inputs));
    if constexpr (requires { operation.attributes(); }) {
      if (const std::string more = operation.attributes(); !more.empty()) text += " " + more;
    }
    return text;
  };
  std::string text = fmt::format(
      "{}{} = {} : {}", indent, names_of(graph, node.outputs), std::visit(call, node.operation),
      listed(node.outputs, [&](ValueId id) { return type_of(graph.values[id]); }));
  for (const Subgraph& subgraph : node.subgraphs)
    text += "\n" + lines_of(*subgraph.graph, indent + "  ");
  return text;
}

std::string lines_of(const Graph& graph, const std::string& indent) {
  std::string text = fmt::format("{}graph({})\n", indent, names_of(graph, graph.inputs));
  for (const Node& node : graph.nodes) text += lines_of(graph, node, indent + "  ") + "\n";
  return text + fmt::format("{}  return {}", indent, names_of(graph, graph.outputs));
}

}  // namespace

std::string to_string(const Graph& graph, const Node& node) { return lines_of(graph, node, ""); }

std::string to_string(const Graph& graph) { return lines_of(graph, ""); }

}  // namespace anybf16::graph
