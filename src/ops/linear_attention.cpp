#include "ops/linear_attention.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

/// Contiguous f32 [batch, sequence, heads, size]. If `x` has fewer heads, each serves several.
Tensor with_heads(const Tensor& x, const Dims& steps, std::int64_t heads, std::int64_t size) {
  require(x.rank() == 3 && x.shape().first(2) == steps && is_float(x.dtype()) &&
              x.shape(2) % size == 0 && x.shape(2) > 0 && heads % (x.shape(2) / size) == 0,
          "{} does not suit {} heads of {} over {} steps", x, heads, size, steps);
  const std::int64_t own = x.shape(2) / size;
  const Tensor repeated = reshape(convert(x, DType::f32), steps + Dims{own, 1, size})
                              .broadcast_to(steps + Dims{own, heads / own, size});
  return contiguous(reshape(repeated, steps + Dims{heads, size}));
}

}  // namespace

Tensor linear_attention(const LinearAttentionInputs& in, Tensor& state) {
  const std::int64_t heads = in.value_heads;
  require(in.queries.rank() == 3 && in.query_heads > 0 && heads > 0 &&
              in.queries.shape(2) >= in.query_heads && in.values.shape(-1) >= heads &&
              (in.query_heads % heads == 0 || heads % in.query_heads == 0),
          "queries {} and values {} do not suit {} and {} heads", in.queries, in.values,
          in.query_heads, heads);
  const Dims steps = in.queries.shape().first(2);
  const std::int64_t key_size = in.queries.shape(2) / in.query_heads;
  const std::int64_t value_size = in.values.shape(2) / heads;
  const std::int64_t out_heads = std::max(in.query_heads, heads);

  const Dims state_shape{steps[0], heads, key_size, value_size};
  if (!state) state = full(state_shape, 0, DType::f32);
  require(state.shape() == state_shape, "the state must have shape {}, not {}", state_shape,
          state.shape());
  if (state.dtype() != DType::f32) state = convert(state, DType::f32);
  if (!state.is_contiguous()) state = copy(state);
  state = writable(std::move(state));

  const Tensor gates = in.log_decay
                           ? map([](Expr x) { return exp(cast(x, DType::f32)); }, in.log_decay)
                           : full(steps + Dims{1}, 1, DType::f32);
  const std::int64_t gate_size = gates.shape(-1) == heads * key_size ? key_size : 1;
  const Tensor sums = allocate(DType::f32, steps + Dims{out_heads, value_size});
  if (sums.size() > 0) {
    launch(primitive::DeltaRule{
        with_heads(in.queries, steps, out_heads, key_size),
        with_heads(in.keys, steps, heads, key_size),
        with_heads(in.values, steps, heads, value_size), with_heads(gates, steps, heads, gate_size),
        in.beta ? with_heads(in.beta, steps, heads, 1) : in.beta, state, sums});
  }
  const double scale = in.scale != 0 ? in.scale : 1 / std::sqrt(static_cast<double>(key_size));
  return map([&](Expr sum) { return cast(sum * scale, in.queries.dtype()); },
             reshape(sums, steps + Dims{out_heads * value_size}));
}

}  // namespace anybf16::ops
