// What a shape rule sees. A rule may assume that its node will not fail, and may say nothing.
#pragma once

#include <optional>
#include <span>

#include "graph/value.hpp"

namespace anybf16::graph {

struct Graph;
struct Node;

class Inference {
 public:
  Inference(Graph& graph, const Node& node) : graph_(graph), node_(node) {}

  std::size_t input_count() const;
  std::size_t output_count() const;
  bool has_input(std::size_t i) const { return value(i) != nullptr; }

  /// Of input `i`. Null if not even its rank is known.
  const Dims* shape(std::size_t i) const;
  /// No tensor unless input `i` is constant.
  const Tensor& constant(std::size_t i) const;
  /// The integers of input `i`, if it is a short constant.
  std::optional<Dims> integers(std::size_t i) const;
  /// The same if only their number is known. They may then be symbols or `any_number`.
  std::optional<Dims> elements(std::size_t i) const;

  std::int64_t new_symbol();
  Dims new_symbols(int rank);
  /// NumPy's rule.
  Dims broadcast(const Dims& a, const Dims& b);

  void set_shape(const Dims& shape, std::size_t output = 0);
  /// Of output 0, whose shape is set already.
  void set_elements(const Dims& elements);
  /// Says that the node's one output does not depend on the run, though its inputs do.
  void set_constant(Tensor constant) { result_ = std::move(constant); }

  /// What was passed to `set_constant`, if anything.
  const Tensor& result() const { return result_; }

 private:
  const Value* value(std::size_t i) const;

  Graph& graph_;
  const Node& node_;
  Tensor result_;
};

/// Applies the node's shape rule. Returns its one output, if the shapes of its inputs fix that.
Tensor infer_shapes(Graph& graph, const Node& node);

/// Gives the inputs that a node's subgraphs capture the shapes that they have in `graph`.
void pass_shapes_to_subgraphs(const Graph& graph, const Node& node);

}  // namespace anybf16::graph
