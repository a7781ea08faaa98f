// A model as a list of typed nodes in running order. Types are known in advance, and so are many
// ranks and extents. The rest are found as it runs, so one graph serves inputs of many shapes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/nodes/arithmetic.hpp"
#include "graph/nodes/attention.hpp"
#include "graph/nodes/control_flow.hpp"
#include "graph/nodes/experts.hpp"
#include "graph/nodes/movement.hpp"
#include "graph/nodes/opaque.hpp"
#include "graph/nodes/products.hpp"
#include "graph/nodes/recurrent.hpp"
#include "graph/nodes/views.hpp"
#include "graph/value.hpp"

namespace anybf16::graph {

/// What a node does. Each kind is a small struct with:
///   kind                        Its name.
///   Tensor run(const Call&)     Returns output 0, and sets any others.
///   void infer(Inference&)      Its shape rule. A kind that only a late pass makes needs none.
///   std::string attributes()    What printing should show of its fields, if anything.
using Operation =
    std::variant<Elementwise, Reduce, Softmax, Norm, PerChannel, Matmul, Gemm, QuantizedMatmul,
                 Conv, Attention, Rotate, SpelledAttention, SpelledRotate, CausalConv,
                 LinearAttention, ChooseExperts, Experts, ShapeOf, Reshape, Squeeze, Unsqueeze,
                 Transpose, Expand, Slice, Split, Concat, Gather, GatherElements, GatherColumns,
                 WantedRows, If, Loop, Scan, SequenceMap, Opaque>;

/// What a node stands for in the model's file.
struct Origin {
  std::string op;  ///< For fused nodes, their operators joined by "+".
  std::string name;
};

/// What errors call a node.
std::string label_of(const Origin& origin);

struct Node {
  Operation operation;
  Values inputs;
  Values outputs;
  std::vector<Subgraph> subgraphs;
  Origin origin;

  ValueId input(std::size_t i) const { return i < inputs.size() ? inputs[i] : no_value; }

  /// Null if the node is of another kind.
  template <class Kind>
  Kind* as() {
    return std::get_if<Kind>(&operation);
  }
  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }

  /// Fills in the call's outputs. An error names the node.
  void run(const Call& call) const;
};

class Plan;

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  Values inputs;
  Values outputs;
  /// Set by `prepare`, after which the graph does not change.
  std::shared_ptr<const Plan> plan;
  std::int64_t symbol_count = 0;

  ValueId add_value(DType dtype);
  ValueId add_constant(const Tensor& constant);
  void set_constant(ValueId id, const Tensor& constant);
  std::int64_t new_symbol() { return first_symbol - symbol_count++; }

  // What is known of a value, which may be `no_value`.

  const Tensor& constant(ValueId id) const {
    return id != no_value ? values[id].constant : Call::omitted;
  }
  /// Null if not even the rank is known.
  const Dims* shape(ValueId id) const {
    return id != no_value && values[id].shape ? &*values[id].shape : nullptr;
  }
  /// Those of a short constant of integers.
  std::optional<Dims> integers(ValueId id) const;

  /// For each value, how many node inputs and graph outputs it is.
  std::vector<int> count_uses() const;
};

/// Calls `visit(subgraph, position among its inputs, position among the node's)` for each value
/// that a subgraph of `node` captures, from the last to the first.
template <class NodeType, class Visit>
void for_each_capture(NodeType& node, const Visit& visit) {
  std::size_t outside = node.inputs.size();
  for (std::size_t i = node.subgraphs.size(); i-- > 0;) {
    auto& subgraph = node.subgraphs[i];
    std::size_t inside = subgraph.graph->inputs.size();
    for (std::size_t left = subgraph.captured; left > 0; --left)
      visit(subgraph, --inside, --outside);
  }
}

}  // namespace anybf16::graph
