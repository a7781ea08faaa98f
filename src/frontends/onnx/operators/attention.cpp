// Attention, and the rotary embedding of its queries and keys.

#include "frontends/onnx/operators.hpp"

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

void rotary_embedding(Builder& n) {
  n.compute(graph::Rotate{.heads = n.find<std::int64_t>("num_heads").value_or(0),
                          .rotated = n.find<std::int64_t>("rotary_embedding_dim").value_or(0),
                          .interleaved = n.flag("interleaved")});
}

}  // namespace

Operators attention_operators() {
  static constexpr Operator rows[] = {{"Attention", 23, attention},
                                      {"RotaryEmbedding", 23, rotary_embedding}};
  return rows;
}

}  // namespace anybf16::onnx_import
