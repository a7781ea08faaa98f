#include "graph/nodes/recurrent.hpp"

#include <array>

#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/linear_attention.hpp"
#include "ops/movement.hpp"
#include "ops/window.hpp"

namespace anybf16::graph {

Tensor CausalConv::run(const Call& in) const {
  const Tensor& x = in[0];
  require(x.rank() == 3 && in[1].rank() == 3, "expected three axes in {} and in {}", x, in[1]);
  const std::int64_t history = in[1].shape(2) - 1;
  const Tensor past = in[3] ? in[3] : ops::full({x.shape(0), x.shape(1), history}, 0, x.dtype());
  require(past.shape(-1) == history, "state {} does not suit filter {}", past, in[1]);
  const Tensor joined = ops::concat(std::array{&past, &x}, 2);
  in.set_output(1, joined.slice(2, x.shape(2), history));
  const ops::Window window{{history + 1}, {1}, {1}, {0}, {0}};
  if (!then_silu) return ops::conv(joined, in[1], in[2], window, x.shape(1));
  return ops::map([&](Expr sum) { return cast(silu(sum), x.dtype()); },
                  ops::conv(ops::widen(joined), ops::widen(in[1]), in[2], window, x.shape(1)));
}

void CausalConv::infer(Inference& in) const {
  if (const Dims* x = in.shape(0)) in.set_shape(*x);
}

Tensor LinearAttention::run(const Call& in) const {
  Tensor state = in.take(3);
  Tensor outputs = ops::linear_attention(
      {in[0], in[1], in[2], in[4], in[5], query_heads, value_heads, scale}, state);
  in.set_output(1, ops::convert(state, state_type));
  return outputs;
}

void LinearAttention::infer(Inference& in) const {
  const Dims* queries = in.shape(0);
  if (queries != nullptr && queries->size() == 3)
    in.set_shape(queries->first(2) + Dims{in.new_symbol()});
}

}  // namespace anybf16::graph
