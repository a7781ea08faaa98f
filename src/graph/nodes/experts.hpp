// The nodes of a mixture of experts.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"

namespace anybf16::graph {

/// (scores) to the `count` greatest along the last axis, and their positions.
struct ChooseExperts {
  static constexpr std::string_view kind = "choose_experts";

  std::int64_t count;

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (x, weights, choices). Each subgraph is an expert, which maps a matrix of rows of x to one of
/// the same shape, and runs only on the rows that chose it. A row's result is the product of its
/// weights with the results of its choices.
struct Experts {
  static constexpr std::string_view kind = "experts";

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

}  // namespace anybf16::graph
