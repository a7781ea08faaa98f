#include "graph/graph.hpp"

#include "base/check.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::graph {

std::string node_label(const std::string& op, const std::string& name) {
  return fmt::format("{} node {}", printable(op), quote(name));
}

void Node::run(const Call& call) const {
  with_context([&] { return node_label(op, name); },
               [&] {
                 call.set_output(0,
                                 program ? ops::evaluate(*program, call.inputs()) : function(call));
               });
}

ValueId Graph::add_value(DType dtype, Tensor constant) {
  values.push_back({dtype, std::move(constant)});
  return static_cast<ValueId>(values.size() - 1);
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
