#include "graph/nodes/attention.hpp"

#include <limits>

#include "base/check.hpp"
#include "ops/heads.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "ops/spelled.hpp"

namespace anybf16::graph {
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

Tensor attend_in_texts(const Attention& node, const Call& in) {
  ops::AttentionOptions options;
  options.scale = node.scale;
  options.softcap = node.softcap;
  options.window = node.window;
  if (!in.key_pages().empty()) {
    return ops::paged_attention({in[0], in[1], in[2], in[Attention::cosines], in[Attention::sines]},
                                in.key_pages()[node.slot], options);
  }
  std::vector<primitive::CachedText> texts;
  std::int64_t row = 0;
  for (const TextRows& text : in.texts()) {
    ops::KeyBlocks& blocks = text.state->keys[node.slot];
    const auto own = [&](const Tensor& x) { return x.at(0, 0).slice(1, row, text.count); };
    if (in[1]) blocks.write(text.past, own(in[1]), own(in[2]));
    texts.push_back(blocks.last(text.count, text.past + text.count));
    row += text.count;
  }
  return ops::cached_attention(in[0], texts, options);
}

}  // namespace

Tensor Attention::run(const Call& in) const {
  if (!in.texts().empty()) return attend_in_texts(*this, in);
  const auto rotated = [&](const Tensor& x) {
    return in[cosines] ? ops::spelled_rotate(x, in[cosines], in[sines]) : x;
  };
  const Tensor keys = after_past(in[4], split_heads(rotated(in[1]), key_heads), in.caches());
  const Tensor values = after_past(in[5], split_heads(in[2], key_heads), in.caches());
  const Tensor queries = split_heads(rotated(in[0]), query_heads);
  const std::int64_t past = queries_are_last ? keys.shape(2) - queries.shape(2)
                            : in[4]          ? in[4].shape(2)
                                             : 0;
  const ops::Attended result =
      ops::attention(queries, keys, values,
                     {.scale = scale,
                      .softcap = softcap,
                      .causal_offset = causal ? std::optional(past) : std::nullopt,
                      .window = window,
                      .mask = extend_mask(in[3], keys.shape(2)),
                      .key_counts = in[6],
                      .wanted_scores = wanted_scores});
  in.set_output(1, keys);
  in.set_output(2, values);
  in.set_output(3, result.scores);
  return join_heads(result.values, in[0]);
}

void Attention::infer(Inference& in) const {
  const Dims* queries = in.shape(0);
  if (queries == nullptr || queries->empty()) return;
  const Dims* values = in.shape(2);
  const bool by_heads = queries->size() == 4 && values != nullptr && values->size() == 4;
  in.set_shape(queries->first(queries->size() - 1) +
               Dims{by_heads ? values->back() : in.new_symbol()});
}

std::string Attention::attributes() const {
  if (window > 0) return fmt::format("causal, window {}", window);
  return causal ? "causal" : "";
}

Tensor Rotate::run(const Call& in) const {
  const Tensor x = split_heads(in[0], heads);
  const std::int64_t size = rotated != 0 ? rotated : x.shape(-1);
  require(x.rank() == 4 && size % 2 == 0, "cannot rotate {} elements of each head of {}", size, x);
  return join_heads(ops::rotate(x, in[1].slice(-1, 0, size / 2), in[2].slice(-1, 0, size / 2),
                                in[3], interleaved),
                    in[0]);
}

void Rotate::infer(Inference& in) const {
  if (const Dims* x = in.shape(0)) in.set_shape(*x);
}

Tensor SpelledAttention::run(const Call& in) const {
  return ops::spelled_attention(
      in[0], in[1], in[2],
      {.adjust = adjust.bound_to(in), .zero_nans = zero_nans, .weights_type = weights_type});
}

std::string SpelledAttention::attributes() const {
  return fmt::format("{}{}softmax{}", adjust.program ? operations_of(*adjust.program) : "",
                     adjust.program ? ", " : "", zero_nans ? ", zero for NaN" : "");
}

Tensor SpelledRotate::run(const Call& in) const { return ops::spelled_rotate(in[0], in[1], in[2]); }

void SpelledRotate::infer(Inference& in) const {
  const Dims* x = in.shape(0);
  if (x != nullptr && in.shape(1) != nullptr && in.shape(2) != nullptr)
    in.set_shape(in.broadcast(in.broadcast(*x, *in.shape(1)), *in.shape(2)));
}

}  // namespace anybf16::graph
