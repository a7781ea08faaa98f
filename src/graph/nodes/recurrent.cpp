#include "graph/nodes/recurrent.hpp"

#include <array>
#include <vector>

#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/linear_attention.hpp"
#include "ops/movement.hpp"
#include "ops/window.hpp"

namespace anybf16::graph {
namespace {

/// Takes each text's rows through `advance(first row, count, state)`, and joins the results along
/// `axis`. Where a text may have to go back, its state is kept.
template <class Advance>
Tensor advance_texts(const Call& in, std::size_t slot, int axis, const Advance& advance) {
  std::vector<Tensor> results;
  std::int64_t row = 0;
  for (const TextRows& text : in.texts()) {
    Tensor& state = text.state->recurrent[slot];
    const std::int64_t sure = text.count - text.undoable;
    if (sure > 0) results.push_back(advance(row, sure, state));
    // It may be a view of all those rows.
    if (sure > 1) state = ops::contiguous(state);
    for (std::int64_t i = sure; i < text.count; ++i) {
      std::vector<Tensor>& kept = text.state->earlier[text.past + i];
      kept.resize(text.state->recurrent.size());
      kept[slot] = state;
      results.push_back(advance(row + i, 1, state));
    }
    row += text.count;
  }
  if (results.size() == 1) return results[0];
  std::vector<const Tensor*> parts;
  parts.reserve(results.size());
  for (const Tensor& result : results) parts.push_back(&result);
  return ops::concat(parts, axis);
}

Tensor convolve_causally(const Tensor& x, const Call& in, bool then_silu, Tensor& state) {
  require(x.rank() == 3 && in[1].rank() == 3, "expected three axes in {} and in {}", x, in[1]);
  const std::int64_t history = in[1].shape(2) - 1;
  const Tensor past = state ? state : ops::full({x.shape(0), x.shape(1), history}, 0, x.dtype());
  require(past.shape(-1) == history, "state {} does not suit filter {}", past, in[1]);
  const Tensor joined = ops::concat(std::array{&past, &x}, 2);
  state = joined.slice(2, x.shape(2), history);
  const ops::Window window{{history + 1}, {1}, {1}, {0}, {0}};
  if (!then_silu) return ops::conv(joined, in[1], in[2], window, x.shape(1));
  return ops::map([&](Expr sum) { return cast(silu(sum), x.dtype()); },
                  ops::conv(ops::widen(joined), ops::widen(in[1]), in[2], window, x.shape(1)));
}

}  // namespace

Tensor CausalConv::run(const Call& in) const {
  if (!in.texts().empty()) {
    return advance_texts(in, slot, 2, [&](std::int64_t row, std::int64_t count, Tensor& state) {
      return convolve_causally(in[0].slice(2, row, count), in, then_silu, state);
    });
  }
  Tensor state = in[3];
  Tensor result = convolve_causally(in[0], in, then_silu, state);
  in.set_output(1, state);
  return result;
}

void CausalConv::infer(Inference& in) const {
  if (const Dims* x = in.shape(0)) in.set_shape(*x);
}

Tensor LinearAttention::run(const Call& in) const {
  if (!in.texts().empty()) {
    return advance_texts(in, slot, 1, [&](std::int64_t row, std::int64_t count, Tensor& state) {
      const auto own = [&](int i) { return in[i].slice(1, row, count); };
      return ops::linear_attention(
          {own(0), own(1), own(2), own(4), own(5), query_heads, value_heads, scale}, state);
    });
  }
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
