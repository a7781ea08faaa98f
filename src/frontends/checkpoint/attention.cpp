#include "frontends/checkpoint/blocks.hpp"

namespace anybf16::checkpoint {
namespace {

/// Builds one layer's attention.
class AttentionBlock {
 public:
  AttentionBlock(const Module& layer, std::size_t index, Step& step)
      : model_(layer.model()),
        own_(model_.layers[index]),
        part_(layer[model_.names.attention]),
        index_(index),
        step_(step) {}

  ValueId build(ValueId x) {
    const Values projected = project(x);
    ValueId queries = projected[0];
    ValueId gates = no_value;
    if (model_.gates_attention) {
      const Values halves =
          part_.split(part_.reshape(queries, {0, 0, model_.heads, 2 * own_.head_size}),
                      {own_.head_size, own_.head_size});
      queries = halves[0];
      gates = halves[1];
    }
    queries = rotated(normalized_heads(queries, model_.heads, model_.names.query_norm));
    ValueId result = swap_heads_and_sequence(attend(queries, projected));
    if (gates != no_value)
      result = part_.map([](Expr y, Expr gate) { return y * sigmoid(gate); }, result, gates);
    const std::int64_t size = model_.heads * own_.head_size;
    return part_[model_.names.attention_output].linear(part_.reshape(result, {0, 0, size}), size,
                                                       model_.width, model_.attention_output_bias);
  }

 private:
  /// The queries, and unless the layer borrows those, the keys and the values.
  Values project(ValueId x) const {
    const std::int64_t queries = model_.heads * own_.head_size * (model_.gates_attention ? 2 : 1);
    const std::int64_t keys = own_.key_heads * own_.head_size;
    const auto to = [&](std::string_view name, std::int64_t size) {
      return part_[name].linear(x, model_.width, size, model_.query_key_value_bias);
    };
    if (const auto joined = model_.names.joined_queries_keys_values; !joined.empty())
      return part_.split(to(joined, queries + 2 * keys), {queries, keys, keys});
    Values all{to("q_proj", queries)};
    if (own_.borrows_keys_of) return all;
    all.push_back(to("k_proj", keys));
    all.push_back(own_.values_are_keys ? all[1] : to("v_proj", keys));
    return all;
  }

  ValueId by_heads(ValueId x, std::int64_t heads) const {
    return part_.reshape(x, {0, 0, heads, own_.head_size});
  }
  ValueId swap_heads_and_sequence(ValueId x) const { return part_.transpose(x, {0, 2, 1, 3}); }

  /// To [batch, heads, sequence, size].
  ValueId normalized_heads(ValueId x, std::int64_t heads, std::string_view norm) const {
    if (model_.query_key_norm == QueryKeyNorm::of_all_heads)
      x = part_[norm].norm(x, heads * own_.head_size);
    x = by_heads(x, heads);
    if (model_.query_key_norm == QueryKeyNorm::of_each_head)
      x = part_[norm].norm(x, own_.head_size);
    return swap_heads_and_sequence(x);
  }

  ValueId rotated(ValueId x) {
    if (own_.rotary == nullptr) return x;
    const auto [cosines, sines] = step_.angles(part_, *own_.rotary);
    const std::int64_t size = 2 * own_.rotary->pairs;
    if (model_.rotates_in_f32)
      return part_.add(graph::Rotate{.rotated = size}, {x, cosines, sines});
    if (size == own_.head_size) return part_.add(graph::SpelledRotate{}, {x, cosines, sines});
    const Values parts = part_.split(x, {size, own_.head_size - size});
    return part_.add(graph::Concat{-1},
                     {part_.add(graph::SpelledRotate{}, {parts[0], cosines, sines}), parts[1]});
  }

  ValueId attend(ValueId queries, const Values& projected) {
    graph::Attention node{.scale = own_.score_scale,
                          .softcap = model_.score_cap,
                          .causal = true,
                          .window = own_.window,
                          .queries_are_last = true};
    if (own_.borrows_keys_of) {
      const auto [keys, values, slot] = step_.keys_and_values.at(*own_.borrows_keys_of);
      node.slot = slot;
      return part_.add(node, {queries, keys, values});
    }
    const ValueId keys =
        rotated(normalized_heads(projected[1], own_.key_heads, model_.names.key_norm));
    ValueId values = by_heads(projected[2], own_.key_heads);
    if (model_.normalizes_values) values = part_.rms_norm(values, no_value, model_.epsilon);
    const auto past = [&](std::string_view kind) {
      return step_.add_cache(index_, kind, DType::bf16, {own_.key_heads, -1, own_.head_size});
    };
    node.slot = step_.add_key_slot(own_);
    const Values results = part_.add(
        node,
        {queries, keys, swap_heads_and_sequence(values), no_value, past("key"), past("value")},
        std::vector(3, DType::bf16));
    step_.set_present({results[1], results[2]});
    step_.keys_and_values[index_] = {results[1], results[2], node.slot};
    return results[0];
  }

  const Architecture& model_;
  const Layer& own_;
  const Module part_;
  std::size_t index_;
  Step& step_;
};

}  // namespace

ValueId attention(const Module& layer, std::size_t index, Step& step, ValueId x) {
  return AttentionBlock(layer, index, step).build(x);
}

}  // namespace anybf16::checkpoint
