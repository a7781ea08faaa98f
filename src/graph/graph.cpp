#include "graph/graph.hpp"

#include "base/check.hpp"
#include "core/containers.hpp"
#include "ops/host.hpp"

namespace anybf16::graph {

std::string label_of(const Origin& origin) {
  return fmt::format("{} node {}", printable(origin.op), quote(origin.name));
}

void Node::run(const Call& call) const {
  const auto run_kind = [&](const auto& kind) { call.set_output(0, kind.run(call)); };
  const auto takes_containers = [&] {
    return !subgraphs.empty() || (as<Opaque>() != nullptr && as<Opaque>()->takes_containers);
  };
  with_context([&] { return label_of(origin); },
               [&] {
                 for (const Tensor* input : call.inputs())
                   require(!is_container(*input) || takes_containers(), "expected a tensor, got {}",
                           *input);
                 std::visit(run_kind, operation);
               });
}

ValueId Graph::add_value(DType dtype) {
  values.push_back({dtype});
  return static_cast<ValueId>(values.size() - 1);
}

ValueId Graph::add_constant(const Tensor& constant) {
  Value value{constant.dtype(), constant, constant.shape()};
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

void Graph::set_constant(ValueId id, const Tensor& constant) {
  values[id] = {constant.dtype(), constant, constant.shape()};
}

std::optional<Dims> Graph::integers(ValueId id) const {
  const Tensor& x = constant(id);
  if (!x || !is_integer(x.dtype()) || x.size() > max_rank) return std::nullopt;
  return ops::to_dims(x);
}

std::vector<int> Graph::count_uses() const {
  std::vector<int> uses(values.size());
  for (const Node& node : nodes) {
    for (const ValueId input : node.inputs) {
      if (input != no_value) ++uses[input];
    }
  }
  for (const ValueId output : outputs) ++uses[output];
  return uses;
}

}  // namespace anybf16::graph
