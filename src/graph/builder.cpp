#include "graph/builder.hpp"

#include "base/check.hpp"

namespace anybf16::graph {

ValueId Builder::add_input(DType dtype, const std::optional<Dims>& shape) {
  const ValueId id = graph_.inputs.emplace_back(graph_.add_value(dtype));
  if (!shape) return id;
  for (std::int64_t& extent : graph_.values[id].shape.emplace(*shape))
    extent = extent >= 0 ? extent : graph_.new_symbol();
  return id;
}

DType Builder::type_of(ValueId value) const {
  require(value != no_value, "an input is missing");
  return graph_.values[value].dtype;
}

Values Builder::add(Operation operation, Values inputs, const std::vector<DType>& types,
                    std::vector<Subgraph> subgraphs) {
  Values outputs;
  outputs.reserve(types.size());
  for (const DType type : types) outputs.push_back(graph_.add_value(type));
  graph_.nodes.push_back(
      {std::move(operation), std::move(inputs), outputs, std::move(subgraphs), origin_});
  return outputs;
}

ValueId Builder::add(Operation operation, Values inputs, DType type) {
  const ValueId output = graph_.add_value(type);
  graph_.nodes.push_back({std::move(operation), std::move(inputs), {output}, {}, origin_});
  return output;
}

ValueId Builder::cast(ValueId value, DType dtype) {
  if (type_of(value) == dtype) return value;
  return map([&](Expr x) { return anybf16::cast(x, dtype); }, value);
}

}  // namespace anybf16::graph
