// The attention operators of the com.microsoft domain.
#include "frontends/onnx/operators/contributed_attention.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "frontends/onnx/operators.hpp"
#include "ops/attention.hpp"
#include "ops/elementwise.hpp"
#include "ops/heads.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::onnx_import {
namespace {

using Heads = std::array<Tensor, 3>;  // Queries, keys and values.

ops::AttentionOptions options_of(const Builder& n) {
  ops::AttentionOptions options;
  if (n.real("scale") != 0) options.scale = n.real("scale");
  options.softcap = n.find<double>("softcap").value_or(0);
  return options;
}

/// [items, length]: each of `starts`, and the positions after it.
Tensor positions_from(const Tensor& starts, std::int64_t length) {
  return ops::map([](Expr start, Expr i) { return cast(start, DType::i64) + i; },
                  ops::reshape(starts, {starts.size(), 1}), ops::arange(length));
}

/// `mask`, which may be no tensor, plus `penalty` wherever `allowed` is zero.
Tensor penalised(const Tensor& mask, const Tensor& allowed, double penalty) {
  const auto formula = [&](Expr before, Expr ok) {
    const Expr bias = cast(before, DType::f32);
    return select(cast(ok, DType::boolean), bias, bias + penalty);
  };
  return ops::map(formula, mask ? mask : ops::scalar(0, DType::f32), allowed);
}

void contributed_rotary_embedding(Builder& n) {
  n.compute(same_shape([heads = n.integer("num_heads"), size = n.integer("rotary_embedding_dim"),
                        interleaved = n.flag("interleaved")](const Call& in) {
    const std::int64_t pairs = size > 0 ? size / 2 : in[2].shape(-1);
    const Tensor x =
        ops::split_heads(in[0], heads > 0 || pairs == 0 ? heads : in[0].shape(-1) / (2 * pairs));
    const Tensor positions = in[1].rank() == 2 ? in[1] : positions_from(in[1], x.shape(2));
    return ops::join_heads(ops::rotate(x, in[2].slice(-1, 0, pairs), in[3].slice(-1, 0, pairs),
                                       positions, interleaved),
                           in[0]);
  }));
}

Heads multi_head_operands(const Call& in, std::int64_t heads) {
  Heads x{in[0], in[1], in[2]};
  // Packed forms are [batch, sequence, heads, 3 or 2, size].
  const int first_packed = in[0].rank() == 5 ? 0 : in[1] && in[1].rank() == 5 ? 1 : 3;
  for (int i = first_packed; i < 3; ++i)
    x[i] = in[first_packed].at(3, i - first_packed).move_axis(2, 1);
  require(x[1] && x[2], "the keys or the values are missing");
  std::int64_t bias_start = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    const bool is_projected =
        in[i] && in[i].rank() == 4;  // Keys and values from a cache have their bias.
    x[i] = ops::split_heads(x[i], heads);
    const std::int64_t size = x[i].shape(-1);
    require(x[i].rank() == 4 && x[i].shape(1) == heads, "{} does not have {} heads", x[i], heads);
    if (in[3] && !is_projected) {
      x[i] = ops::map([](Expr v, Expr b) { return v + b; }, x[i],
                      ops::reshape(in[3].slice(0, bias_start, heads * size), {heads, 1, size}));
    }
    bias_start += heads * size;
  }
  return x;
}

/// Query i sees the keys up to `past` + i. As in ONNX Runtime, the last query sees them all, even
/// if there are more new keys than queries.
void make_unidirectional(ops::AttentionOptions& options, std::int64_t past, std::int64_t queries,
                         std::int64_t keys) {
  if (keys <= past + queries) {
    options.causal_offset = past;
    return;
  }
  const auto sees = [&](Expr query, Expr key) {
    return (key - query <= static_cast<double>(past)) | (query == static_cast<double>(queries - 1));
  };
  options.mask =
      penalised(options.mask, ops::map(sees, ops::arange(queries).unsqueeze(1), ops::arange(keys)),
                -std::numeric_limits<double>::infinity());
}

/// `padding`, if it is a tensor, says which of the `keys` count. It has a flag for each, or for
/// each query too; or it has each item's end, and perhaps then each one's start.
Tensor with_padding(const Tensor& mask, const Tensor& padding, const Tensor& keys, double penalty) {
  if (!padding) return mask;
  if (padding.rank() != 1)
    return penalised(mask, (padding.rank() == 2 ? padding.unsqueeze(1) : padding).unsqueeze(1),
                     penalty);
  const std::int64_t batch = keys.shape(0);
  require(padding.size() == batch || padding.size() == 2 * batch,
          "the padding {} does not suit a batch of {}", padding, batch);
  const auto by_item = [&](std::int64_t first) {
    return ops::reshape(padding.slice(0, first, batch), {batch, 1, 1, 1});
  };
  const auto between = [](Expr key, Expr start, Expr end) {
    return (key >= cast(start, DType::i64)) & (key < cast(end, DType::i64));
  };
  const Tensor starts = padding.size() > batch ? by_item(batch) : ops::scalar(0, DType::i64);
  return penalised(mask, ops::map(between, ops::arange(keys.shape(2)), starts, by_item(0)),
                   penalty);
}

void attention_with_weights(Builder& n) {
  ValueId projected = n.call({n.input(0), n.input(1)}, n.dtype(), graph::Matmul{});
  if (n.has_input(2))
    projected = n.map([](Expr x, Expr bias) { return x + bias; }, projected, n.input(2));
  attend_to_projections(n, {projected, n.input(3), n.input(4), n.input(5)});
}

void multi_head_attention(Builder& n) {
  n.compute([fixed = options_of(n), heads = n.integer("num_heads"),
             causal = n.flag("unidirectional"),
             penalty = n.real("mask_filter_value")](const Call& in) {
    auto [queries, keys, values] = multi_head_operands(in, heads);
    ops::AttentionOptions options = fixed;
    if (in[6] && in[7]) {
      keys = ops::after_past(in[6], keys, in.caches());
      values = ops::after_past(in[7], values, in.caches());
    }
    options.mask = with_padding(in[5], in[4], keys, penalty);
    if (causal)
      make_unidirectional(options, in[6] ? in[6].shape(2) : 0, queries.shape(2), keys.shape(2));
    const Tensor attended = ops::attention(queries, keys, values, options).values;
    in.set_output(1, std::move(keys));
    in.set_output(2, std::move(values));
    return ops::flatten_heads(attended);
  });
}

/// `past` with `x` written at each item's own start, in a cache of at least `length` positions.
Tensor updated_cache(Tensor past, const Tensor& x, const std::vector<std::int64_t>& starts,
                     std::int64_t length, std::span<ops::KvCache> caches) {
  if (!past) past = x.slice(2, 0, 0);
  const std::int64_t held = past.shape(2);
  if (std::ranges::count(starts, held) == std::ssize(starts))
    return ops::after_past(past, x, caches);
  require(past.dtype() == x.dtype() && past.slice(2, 0, 0).shape() == x.slice(2, 0, 0).shape(),
          "the cache {} does not suit {}", past, x);
  Tensor cache = ops::writable(
      length > held ? ops::pad(past, {0, 0, 0, 0}, {0, 0, length - held, 0}) : std::move(past));
  for (std::int64_t item = 0; item < x.shape(0); ++item) {
    ops::copy_into(x.at(0, item), cache.at(0, item).slice(1, starts[item], x.shape(2)));
  }
  return cache;
}

/// Each query attends to the keys up to its own position, and within `window` if that is positive.
Tensor attend_from(std::int64_t start, const Heads& x, ops::AttentionOptions options,
                   std::int64_t window) {
  const std::int64_t seen = start + x[0].shape(2);
  options.causal_offset = start;
  if (options.mask) options.mask = options.mask.slice(-1, 0, seen);
  if (window > 0 && seen > window) {
    const auto is_near = [&](Expr query, Expr key) {
      return query - key < static_cast<double>(window - start);
    };
    options.mask = penalised(
        options.mask, ops::map(is_near, ops::arange(x[0].shape(2)).unsqueeze(1), ops::arange(seen)),
        -std::numeric_limits<double>::infinity());
  }
  return ops::attention(x[0], x[1].slice(2, 0, seen), x[2].slice(2, 0, seen), options).values;
}

void group_query_attention(Builder& n) {
  const std::array heads{n.integer("num_heads"), n.integer("kv_num_heads"),
                         n.integer("kv_num_heads")};
  const bool rotary = n.flag("do_rotary");
  require(std::ranges::min(heads) > 0, "the numbers of heads must be positive");
  require(n.has_input(1) == n.has_input(2), "the keys and the values must be given together");
  require(!rotary || (n.has_input(7) && n.has_input(8)), "do_rotary needs cos_cache and sin_cache");
  n.compute(same_rank([=, fixed = options_of(n), interleaved = n.flag("rotary_interleaved"),
                       window = n.integer("local_window_size")](const Call& in) {
    require(in[0].rank() == 3, "expected [batch, sequence, hidden], got {}", in[0]);
    Heads x;
    for (std::int64_t i = 0, first = 0; i < 3; first += heads[i++]) {
      x[i] = in[1] ? ops::split_heads(in[i], heads[i])
                   : ops::split_heads(in[0], heads[0] + 2 * heads[1]).slice(1, first, heads[i]);
    }
    // A first prompt starts at 0 and may be padded at its end. Later tokens end at each item's
    // length.
    const std::int64_t length = x[0].shape(2);
    const std::int64_t total = ops::to_int(in[6]);
    std::vector<std::int64_t> starts = ops::to_ints(in[5]);
    require(std::ssize(starts) == in[0].shape(0) && !starts.empty(),
            "seqlens_k {} does not suit {}", in[5], in[0]);
    for (std::int64_t& start : starts) {
      require(start >= 0 && start < total, "seqlens_k holds {}, but total_sequence_length is {}",
              start, total);
      start = total == length ? 0 : start + 1 - length;
    }
    if (rotary) {
      // As in ONNX Runtime, a first prompt takes only the first of the position_ids, and counts on.
      const Tensor positions =
          !in[9]            ? positions_from(ops::from_ints(starts), length)
          : total == length ? positions_from(ops::reshape(in[9], {in[9].size()}).at(0, 0), length)
                            : in[9];
      for (int i = 0; i < 2; ++i) x[i] = ops::rotate(x[i], in[7], in[8], positions, interleaved);
    }
    for (int i = 1; i < 3; ++i)
      x[i] = updated_cache(in.take(2 + i), x[i], starts, total, in.caches());

    ops::AttentionOptions options = fixed;
    options.mask = in[10];
    Tensor attended;
    if (std::ranges::count(starts, starts[0]) == std::ssize(starts)) {
      attended = attend_from(starts[0], x, options, window);
    } else {
      attended = ops::allocate(x[0].dtype(), x[0].shape().first(3) + Dims{x[2].shape(3)});
      for (std::int64_t item = 0; item < std::ssize(starts); ++item) {
        const auto own = [&](const Tensor& t) {
          return t && t.shape(0) > 1 ? t.slice(0, item, 1) : t;
        };
        options.mask = own(in[10]);
        ops::copy_into(
            attend_from(starts[item], {own(x[0]), own(x[1]), own(x[2])}, options, window),
            own(attended));
      }
    }
    in.set_output(1, std::move(x[1]));
    in.set_output(2, std::move(x[2]));
    return ops::flatten_heads(attended);
  }));
}

}  // namespace

void attend_to_projections(Builder& n, Values inputs) {
  const std::int64_t heads = n.integer("num_heads");
  const Dims given_sizes = n.find<Dims>("qkv_hidden_sizes").value_or(Dims());
  require(heads > 0 && (given_sizes.empty() || given_sizes.size() == 3),
          "num_heads must be positive, and qkv_hidden_sizes three numbers");
  const std::vector types(n.wants_output(1) ? 2 : 1, n.type_of(inputs[0]));
  n.set_outputs(n.call(
      std::move(inputs), types,
      same_rank([=, fixed = options_of(n), causal = n.flag("unidirectional"),
                 penalty = n.real("mask_filter_value")](const Call& in) {
        require(in[0].rank() == 3, "expected [batch, sequence, hidden], got {}", in[0]);
        const Dims sizes = given_sizes.empty() ? Dims::filled(3, in[0].shape(2) / 3) : given_sizes;
        const Tensor& past = in[2];
        Heads x;
        for (std::int64_t i = 0, first = 0; i < 3; first += sizes[i++]) {
          x[i] = ops::split_heads(in[0].slice(2, first, sizes[i]), heads);
          if (i > 0 && past) x[i] = ops::after_past(past.at(0, i - 1), x[i], {});
        }
        ops::AttentionOptions options = fixed;
        options.mask = with_padding(in[3], in[1], x[1], penalty);
        if (causal) options.causal_offset = x[1].shape(2) - x[0].shape(2);
        if (in.outputs().size() > 1) in.set_output(1, ops::stack({x[1], x[2]}, 0));
        return ops::flatten_heads(ops::attention(x[0], x[1], x[2], options).values);
      })));
}

Operators contributed_attention_operators() {
  static constexpr Operator rows[] = {
      {"com.microsoft.Attention", 1, attention_with_weights},
      {"com.microsoft.GroupQueryAttention", 1, group_query_attention},
      {"com.microsoft.MultiHeadAttention", 1, multi_head_attention},
      {"com.microsoft.RotaryEmbedding", 1, contributed_rotary_embedding},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
