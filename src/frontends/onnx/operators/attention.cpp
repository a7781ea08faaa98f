// Attention, and the rotary embedding of its queries and keys.
#include <limits>

#include "frontends/onnx/operators.hpp"
#include "ops/attention.hpp"
#include "ops/heads.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

using ops::after_past;
using ops::join_heads;
using ops::split_heads;

/// A mask that stops short hides the keys past its end.
Tensor extend_mask(const Tensor& mask, std::int64_t keys) {
  // An extent of 1 broadcasts.
  if (!mask || mask.rank() == 0 || mask.shape(-1) == 1 || mask.shape(-1) >= keys) return mask;
  const Dims before = Dims::filled(mask.rank(), 0);
  Dims after = before;
  after.back() = keys - mask.shape(-1);
  const double hidden =
      mask.dtype() == DType::boolean ? 0 : -std::numeric_limits<double>::infinity();
  return ops::pad(mask, before, after, ops::PadMode::constant, ops::scalar(hidden, mask.dtype()));
}

void attention(Builder& n) {
  ops::AttentionOptions fixed;
  fixed.scale = n.find<double>("scale");
  fixed.softcap = n.real("softcap");
  const std::int64_t stage = n.integer("qk_matmul_output_mode");
  require(stage >= 0 && stage <= 3, "qk_matmul_output_mode {} is not known", stage);
  if (n.wants_output(3)) fixed.wanted_scores = static_cast<ops::ScoreStage>(stage);
  require(n.has_input(4) == n.has_input(5), "past_key and past_value must be given together");

  const auto function = [fixed, causal = n.flag("is_causal"),
                         query_heads = n.find<std::int64_t>("q_num_heads").value_or(0),
                         key_heads =
                             n.find<std::int64_t>("kv_num_heads").value_or(0)](const Call& in) {
    const Tensor keys = after_past(in[4], split_heads(in[1], key_heads));
    const Tensor values = after_past(in[5], split_heads(in[2], key_heads));
    ops::AttentionOptions options = fixed;
    options.mask = extend_mask(in[3], keys.shape(2));
    options.key_counts = in[6];
    if (causal) options.causal_offset = in[4] ? in[4].shape(2) : 0;
    const ops::Attended result =
        ops::attention(split_heads(in[0], query_heads), keys, values, options);
    in.set_output(1, keys);
    in.set_output(2, values);
    in.set_output(3, result.scores);
    return join_heads(result.values, in[0]);
  };
  n.compute({n.dtype(), n.dtype(1), n.dtype(2), n.dtype()}, function);
}

void rotary_embedding(Builder& n) {
  n.compute(
      [heads = n.find<std::int64_t>("num_heads").value_or(0), interleaved = n.flag("interleaved"),
       given_size = n.find<std::int64_t>("rotary_embedding_dim").value_or(0)](const Call& in) {
        const Tensor x = split_heads(in[0], heads);
        const std::int64_t size = given_size != 0 ? given_size : x.shape(-1);
        require(x.rank() == 4 && size % 2 == 0, "cannot rotate {} elements of each head of {}",
                size, x);
        return join_heads(ops::rotate(x, in[1].slice(-1, 0, size / 2), in[2].slice(-1, 0, size / 2),
                                      in[3], interleaved),
                          in[0]);
      });
}

}  // namespace

Operators attention_operators() {
  static constexpr Operator rows[] = {{"Attention", 23, attention},
                                      {"RotaryEmbedding", 23, rotary_embedding}};
  return rows;
}

}  // namespace anybf16::onnx_import
