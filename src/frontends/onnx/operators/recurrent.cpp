// The operators of hybrid language models, which carry a state of fixed size from step to step.
#include "frontends/onnx/operators.hpp"

namespace anybf16::onnx_import {
namespace {

void causal_conv_with_state(Builder& n) {
  const bool activate = n.choice("activation", {"none", "silu", "swish"}) != 0;
  n.compute({n.dtype(), n.dtype()}, graph::CausalConv{.then_silu = activate});
}

void linear_attention(Builder& n) {
  const int rule = n.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  require(n.has_input(4) == ((rule & 1) != 0) && n.has_input(5) == ((rule & 2) != 0),
          "decay must be given just for a gated rule, and beta just for a delta rule");
  const DType state_type = n.has_input(3)      ? n.dtype(3)
                           : n.wants_output(1) ? n.declared_type(1).value_or(n.dtype())
                                               : n.dtype();
  n.compute({n.dtype(), state_type},
            graph::LinearAttention{.query_heads = n.integer("q_num_heads"),
                                   .value_heads = n.integer("kv_num_heads"),
                                   .scale = n.real("scale"),
                                   .state_type = state_type});
}

}  // namespace

Operators recurrent_operators() {
  static constexpr Operator rows[] = {
      {"CausalConvWithState", 27, causal_conv_with_state},
      {"LinearAttention", 27, linear_attention},
      {"com.microsoft.CausalConvWithState", 1, causal_conv_with_state},
      {"com.microsoft.LinearAttention", 1, linear_attention},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
