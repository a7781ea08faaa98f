// Attention, and the rotary embedding of its queries and keys.
#include "ops/attention.hpp"

#include <cmath>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::onnx_import {
namespace {

void attention(Builder& n) {
  const std::int64_t stage = n.integer("qk_matmul_output_mode");
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode {} is not known", stage);
  require(n.has_input(4) == n.has_input(5), "past_key and past_value must be given together");
  graph::Attention node{.scale = n.find<double>("scale"),
                        .softcap = n.real("softcap"),
                        .causal = n.flag("is_causal"),
                        .query_heads = n.find<std::int64_t>("q_num_heads").value_or(0),
                        .key_heads = n.find<std::int64_t>("kv_num_heads").value_or(0)};
  if (n.wants_output(3)) node.wanted_scores = static_cast<ops::ScoreStage>(stage);
  n.compute({n.dtype(), n.dtype(1), n.dtype(2), n.dtype()}, node);
}

/// Its two graphs change the scores and the probabilities. They see them in `softmax_precision`.
void flex_attention(Builder& n) {
  const DType wide = accumulator_type(n.dtype());
  const DType seen = n.element_type("softmax_precision").value_or(wide);
  const ValueId scores = n.call(
      {n.input(0), n.input(1)}, seen,
      same_rank([=, given = n.find<double>("scale")](const Call& in) {
        const Tensor products = ops::grouped_matmul(in[0], in[1].move_axis(-1, -2), wide);
        const double scale = given.value_or(1 / std::sqrt(static_cast<double>(in[0].shape(3))));
        return ops::map([&](Expr x) { return cast(x * scale, seen); }, products);
      }));
  const ValueId changed = n.inline_subgraph("score_mod", scores);
  const ValueId shares = n.call({changed}, n.type_of(changed),
                                graph::Softmax{-1, ops::SoftmaxForm::zero_if_all_masked});
  n.set_output(n.call({n.cast(n.inline_subgraph("prob_mod", shares), wide), n.input(2)}, n.dtype(),
                      same_rank([dtype = n.dtype()](const Call& in) {
                        return ops::grouped_matmul(in[0], in[1], dtype);
                      })));
}

void rotary_embedding(Builder& n) {
  n.compute(graph::Rotate{.heads = n.find<std::int64_t>("num_heads").value_or(0),
                          .rotated = n.find<std::int64_t>("rotary_embedding_dim").value_or(0),
                          .interleaved = n.flag("interleaved")});
}

}  // namespace

Operators attention_operators() {
  static constexpr Operator rows[] = {{"Attention", 23, attention},
                                      {"RotaryEmbedding", 23, rotary_embedding},
                                      {"ai.onnx.preview.FlexAttention", 1, flex_attention}};
  return rows;
}

}  // namespace anybf16::onnx_import
