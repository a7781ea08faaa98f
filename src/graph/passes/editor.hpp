// What passes find patterns and make replacements with.
#pragma once

#include <array>
#include <list>
#include <optional>
#include <vector>

#include "graph/graph.hpp"
#include "graph/passes/shared_weights.hpp"

namespace anybf16::graph {

/// Those of one instruction. `no_value` fills the rest.
using Operands = std::array<ValueId, 3>;

/// Holds a graph's nodes while passes change them, and knows who makes and who reads each value.
/// A node that nothing needs any more goes at once, and so does a constant.
class Editor {
 public:
  Editor(Graph& graph, SharedWeights& shared, int weight_bits = 0);
  /// Gives the nodes back to the graph.
  void finish();

  /// Its list of nodes is empty until `finish`.
  Graph& graph() const { return graph_; }
  SharedWeights& shared() const { return shared_; }
  /// What weights are to be quantised to. Zero to keep them.
  int weight_bits() const { return weight_bits_; }
  /// In running order. Replacing a node removes only earlier ones, so a loop over these may do
  /// that.
  std::list<Node>& nodes() { return nodes_; }

  DType type_of(ValueId id) const { return graph_.values[id].dtype; }
  int uses(ValueId id) const { return uses_[id]; }

  /// Null for a constant, an input of the graph, or `no_value`.
  Node* producer(ValueId id) const;

  /// The same, if it is a `Kind`.
  template <class Kind>
  Node* producer_of_kind(ValueId id) const {
    Node* node = producer(id);
    return node != nullptr && node->as<Kind>() != nullptr ? node : nullptr;
  }

  /// The same, if `id` also has only one use.
  template <class Kind>
  Node* sole_source(ValueId id) const {
    return id != no_value && uses(id) == 1 ? producer_of_kind<Kind>(id) : nullptr;
  }

  /// If `id` comes from an elementwise node that is just the instruction `op`, what that takes.
  std::optional<Operands> step(ValueId id, Op op) const;

  /// What `id` is an exact f32 copy of: a bf16 or f16 value, or else `no_value`.
  ValueId narrow_source(ValueId id) const;

  /// Whether `axis` is sure to be the last of `id`.
  bool is_last_axis(ValueId id, std::int64_t axis) const;

  ValueId add_constant(const Tensor& constant);

  /// Adds a node with one output and the origin of `place`.
  ValueId insert_before(const Node& place, Operation operation, Values inputs, DType type);

  /// Makes `node` get its outputs in another way.
  void replace(Node& node, Operation operation, Values inputs);
  void replace_input(Node& node, std::size_t position, ValueId with);

  /// Like `replace`, and adds the operators of the nodes that go to the origin of `node`.
  void fuse(Node& node, Operation operation, Values inputs);

  /// Makes `node` the one that gives `outputs`. Their old nodes go, wherever they are.
  void take_outputs(Node& node, Values outputs);

  /// For a node whose outputs are unused, or are now constants.
  void erase(Node& node);

 private:
  using Position = std::list<Node>::iterator;

  void add_uses(const Values& ids);
  /// Returns the origins of the nodes that go, the last first.
  std::vector<Origin> drop_uses(Values ids);
  void unlink(Position node);
  void fit_to_values();

  Graph& graph_;
  SharedWeights& shared_;
  int weight_bits_;
  std::list<Node> nodes_;
  std::vector<int> uses_;
  std::vector<Position> producers_;
};

}  // namespace anybf16::graph
