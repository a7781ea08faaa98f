#pragma once

#include <memory>
#include <span>
#include <utility>

#include "anybf16/tensor.hpp"
#include "graph/texts.hpp"
#include "ops/kv_cache.hpp"

namespace anybf16::graph {

struct Graph;

/// A branch, or the body of a loop. Its last `captured` inputs are values of the graph around it.
/// The node that runs it has those as its own last inputs, for each of its subgraphs in turn.
struct Subgraph {
  std::shared_ptr<Graph> graph;
  std::size_t captured = 0;
};

/// The tensors of one run of a node.
class Call {
 public:
  /// `movable[i]`, if not null, is input i, which nothing reads after this node.
  Call(std::span<const Tensor* const> inputs, std::span<Tensor* const> movable,
       std::span<Tensor> outputs, std::span<const Subgraph> subgraphs = {},
       std::span<ops::KvCache> caches = {}, Texts texts = {})
      : inputs_(inputs),
        movable_(movable),
        outputs_(outputs),
        subgraphs_(subgraphs),
        caches_(caches),
        texts_(texts) {}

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

  std::span<const Subgraph> subgraphs() const { return subgraphs_; }

  /// Those that the run was given. A node that adds to the contents of one does so in place.
  std::span<ops::KvCache> caches() const { return caches_; }

  /// If the run has any, the graph's caches are omitted, and these texts have their own.
  std::span<const TextRows> texts() const { return texts_.rows; }
  std::span<const primitive::KeyPages> key_pages() const { return texts_.pages; }

  static inline const Tensor omitted;

 private:
  std::span<const Tensor* const> inputs_;
  std::span<Tensor* const> movable_;
  std::span<Tensor> outputs_;
  std::span<const Subgraph> subgraphs_;
  std::span<ops::KvCache> caches_;
  Texts texts_;
};

}  // namespace anybf16::graph
