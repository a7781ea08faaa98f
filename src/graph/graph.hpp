// A model as a list of nodes in running order. Types are known in advance; shapes are found as it
// runs, so one graph serves inputs of any shape.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "anybf16/tensor.hpp"
#include "core/program.hpp"
#include "graph/passes/shared_weights.hpp"

namespace anybf16::graph {

using ValueId = std::int32_t;
/// Stands for an optional input that is omitted.
inline constexpr ValueId no_value = -1;

struct Value {
  DType dtype;
  Tensor constant = {};  ///< If it is known before the graph runs.
  /// If the value is 16-bit weights that were cast to f32, those weights.
  ValueId widened_from = no_value;
};

/// The tensors of one run of a node.
class Call {
 public:
  /// `movable[i]`, if not null, is input i, which nothing reads after this node.
  Call(std::span<const Tensor* const> inputs, std::span<Tensor* const> movable,
       std::span<Tensor> outputs)
      : inputs_(inputs), movable_(movable), outputs_(outputs) {}

  std::span<const Tensor* const> inputs() const { return inputs_; }

  /// Input `i`, which is no tensor if it is omitted.
  const Tensor& operator[](std::size_t i) const {
    return i < inputs_.size() ? *inputs_[i] : omitted;
  }

  /// Input `i`, moved if this is its last use, so that its buffer can be updated in place.
  Tensor take(std::size_t i) const {
    if (i < movable_.size() && movable_[i] != nullptr) return std::exchange(*movable_[i], {});
    return (*this)[i];
  }

  std::span<Tensor> outputs() const { return outputs_; }

  /// Does nothing if the node has no output `i`.
  void set_output(std::size_t i, Tensor tensor) const {
    if (i < outputs_.size()) outputs_[i] = std::move(tensor);
  }

  static inline const Tensor omitted;

 private:
  std::span<const Tensor* const> inputs_;
  std::span<Tensor* const> movable_;
  std::span<Tensor> outputs_;
};

/// Returns output 0, and sets any others.
using Function = std::function<Tensor(const Call&)>;

/// How a node would like its weights, if they are constant. `pack` is for input 1.
struct Packing {
  std::string form = {};  ///< Nodes with the same form share one packed copy.
  std::function<Tensor(const Tensor&)> pack = {};
  /// The node only gathers rows of its input 0, which may then be a transposed packed matrix.
  bool looks_up_rows = false;
  /// The node is input 0 times input 1, and no more.
  bool is_plain_product = false;
  /// The node puts weights in a kernel's form, and is folded even if that is larger.
  bool arranges_weights = false;
};

/// What errors call a node.
std::string node_label(const std::string& op, const std::string& name);

struct Node {
  std::string op;
  std::string name;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// An elementwise node has a program, and any other a function.
  std::shared_ptr<const Program> program = {};
  Function function = {};
  Packing packing = {};
  bool has_subgraph = false;

  /// Fills in the call's outputs. An error names the node.
  void run(const Call& call) const;
};

struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// Only the passes need it.
  SharedWeights shared;

  ValueId add_value(DType dtype, Tensor constant = {});
  ValueId add_constant(const Tensor& constant) { return add_value(constant.dtype(), constant); }

  /// For each value, how many node inputs and graph outputs it is.
  std::vector<int> count_uses() const;
};

}  // namespace anybf16::graph
