// The operators of hybrid language models, which carry a state of fixed size from step to step.
#include <array>

#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/linear_attention.hpp"
#include "ops/movement.hpp"
#include "ops/window.hpp"

namespace anybf16::onnx_import {
namespace {

void causal_conv_with_state(Builder& n) {
  const bool activate = n.choice("activation", {"none", "silu", "swish"}) != 0;
  n.compute(same_shape([activate](const Call& in) {
    const Tensor& x = in[0];
    require(x.rank() == 3 && in[1].rank() == 3, "expected three axes in {} and in {}", x, in[1]);
    const std::int64_t history = in[1].shape(2) - 1;
    const Tensor past = in[3] ? in[3] : ops::full({x.shape(0), x.shape(1), history}, 0, x.dtype());
    require(past.shape(-1) == history, "state {} does not suit filter {}", past, in[1]);
    const Tensor joined = ops::concat(std::array{&past, &x}, 2);
    in.set_output(1, joined.slice(2, x.shape(2), history));
    const ops::Window window{{history + 1}, {1}, {1}, {0}, {0}};
    if (!activate) return ops::conv(joined, in[1], in[2], window, x.shape(1));
    return ops::map([&](Expr sum) { return cast(silu(sum), x.dtype()); },
                    ops::conv(ops::widen(joined), ops::widen(in[1]), in[2], window, x.shape(1)));
  }));
}

void linear_attention(Builder& n) {
  const int rule = n.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  require(n.has_input(4) == ((rule & 1) != 0) && n.has_input(5) == ((rule & 2) != 0),
          "decay must be given just for a gated rule, and beta just for a delta rule");
  const DType state_type = n.has_input(3)      ? n.dtype(3)
                           : n.wants_output(1) ? n.declared_type(1).value_or(n.dtype())
                                               : n.dtype();
  n.compute({n.dtype(), state_type}, same_rank([state_type, query_heads = n.integer("q_num_heads"),
                                                value_heads = n.integer("kv_num_heads"),
                                                scale = n.real("scale")](const Call& in) {
              Tensor state = in.take(3);
              Tensor outputs = ops::linear_attention(
                  {in[0], in[1], in[2], in[4], in[5], query_heads, value_heads, scale}, state);
              in.set_output(1, ops::convert(state, state_type));
              return outputs;
            }));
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
