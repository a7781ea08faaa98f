// Adding nodes to a graph. A front end turns its files into calls of this.
#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "graph/graph.hpp"

namespace anybf16::graph {

class Builder {
 public:
  /// Each node that is added stands for `origin`.
  Builder(Graph& graph, Origin origin) : graph_(graph), origin_(std::move(origin)) {}

  /// A new input of the graph. A negative extent is free. Without `shape`, so is the rank.
  ValueId add_input(DType dtype, const std::optional<Dims>& shape = {});
  ValueId constant(const Tensor& tensor) { return graph_.add_constant(tensor); }
  DType type_of(ValueId value) const;

  /// A node with an output of each of `types`.
  Values add(Operation operation, Values inputs, const std::vector<DType>& types,
             std::vector<Subgraph> subgraphs = {});
  ValueId add(Operation operation, Values inputs, DType type);

  /// An elementwise node: `formula` takes one Expr for each value.
  template <class Formula, class... Ids>
  ValueId map(const Formula& formula, Ids... values) {
    const auto program = std::make_shared<Program>(make_program(formula, type_of(values)...));
    return add(Elementwise{program}, {values...}, program->dtype());
  }

  /// `value` itself if it has that type already.
  ValueId cast(ValueId value, DType dtype);

 private:
  Graph& graph_;
  Origin origin_;
};

}  // namespace anybf16::graph
