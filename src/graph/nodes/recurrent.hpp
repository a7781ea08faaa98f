// The nodes of hybrid language models, which carry a state of fixed size from step to step.
#pragma once

#include <cstdint>
#include <string_view>

#include "graph/call.hpp"
#include "graph/inference.hpp"

namespace anybf16::graph {

/// (x, filter, bias, state) to the result and the next state: a convolution of each channel of
/// [batch, channels, sequence] with its own past. The state is the last inputs, or zeros.
struct CausalConv {
  static constexpr std::string_view kind = "causal_conv";

  bool then_silu = false;
  std::size_t slot = 0;  ///< Of its state, in a run on texts.

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

/// (queries, keys, values, state, log decay, beta) to the result and the next state. See
/// ops/linear_attention.hpp.
struct LinearAttention {
  static constexpr std::string_view kind = "linear_attention";

  std::int64_t query_heads;
  std::int64_t value_heads;
  double scale = 0;
  DType state_type = DType::f32;
  std::size_t slot = 0;  ///< Of its state, in a run on texts.

  Tensor run(const Call& in) const;
  void infer(Inference& in) const;
};

}  // namespace anybf16::graph
