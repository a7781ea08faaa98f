#include "ops/attention.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <list>
#include <vector>

#include "base/check.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"

namespace anybf16::ops {
namespace {

/// Takes the products of the queries from `first_query` on with the keys from `first_key` on to
/// `stage`, in one pass.
Tensor adjust(const Tensor& products, std::int64_t first_query, std::int64_t first_key,
              const AttentionOptions& options, ScoreStage stage) {
  Program program;
  std::list<Tensor> tensors;
  std::vector<const Tensor*> inputs;
  const auto input = [&](Tensor tensor) {
    inputs.push_back(&tensors.emplace_back(std::move(tensor)));
    return program.input(static_cast<int>(inputs.size()) - 1, inputs.back()->dtype());
  };
  const std::int64_t rows = products.shape(2);
  const std::int64_t columns = products.shape(3);

  Expr score = input(products) * *options.scale;
  if (stage >= ScoreStage::capped && options.softcap > 0) {
    score = primitive::soft_capped(score, options.softcap);
  }
  const auto keep_if = [&](Expr visible) {
    score = select(visible, score, score.constant(-std::numeric_limits<double>::infinity()));
  };
  if (stage >= ScoreStage::masked && options.mask) {
    const Expr mask = input(options.mask.slice(2, first_query, rows).slice(3, first_key, columns));
    if (mask.dtype() == DType::boolean) {
      keep_if(mask);
    } else {
      score = score + cast(mask, score.dtype());
    }
  }
  if (stage >= ScoreStage::masked && options.causal_offset) {
    const auto offset = static_cast<double>(first_query + *options.causal_offset - first_key);
    const Expr key = input(arange(columns));
    const Expr own_key = input(arange(rows).unsqueeze(1)) + offset;
    keep_if(key <= own_key);
    if (options.window > 0) keep_if(key > own_key - static_cast<double>(options.window));
  }
  if (stage >= ScoreStage::masked && options.key_counts) {
    const Tensor counts = reshape(options.key_counts, {products.shape(0), 1, 1, 1});
    keep_if(input(arange(columns)) + static_cast<double>(first_key) <
            cast(input(counts), DType::i64));
  }
  program.finish(score);
  return evaluate(program, inputs);
}

bool are_finite(const Tensor& x) {
  const Tensor zeros = map([](Expr v) { return v - v; }, x);
  return to_double(reduce(Op::maximum, zeros, Dims::range(0, x.rank()), false)) == 0;
}

/// With the scale, and a mask of the scores' shape. Throws if the operands do not suit each other.
AttentionOptions completed(const Tensor& queries, const Tensor& keys, const Tensor& values,
                           const AttentionOptions& given) {
  require(queries.rank() == 4 && keys.rank() == 4 && values.rank() == 4 &&
              keys.shape().first(3) == values.shape().first(3) &&
              queries.shape(0) == keys.shape(0) && queries.shape(3) == keys.shape(3) &&
              keys.shape(1) > 0 && queries.shape(1) % keys.shape(1) == 0,
          "queries {}, keys {} and values {} do not suit each other", queries, keys, values);
  AttentionOptions options = given;
  options.scale = given.scale.value_or(1 / std::sqrt(static_cast<double>(queries.shape(3))));
  if (given.mask)
    options.mask = given.mask.broadcast_to(queries.shape().first(3) + Dims{keys.shape(2)});
  return options;
}

/// Returns false if the device has no one kernel for all of this.
bool try_fused(const Tensor& queries, const Tensor& keys, const Tensor& values,
               const AttentionOptions& options, const Tensor& out, const Tensor* log_sums) {
  return !options.wanted_scores && !options.key_counts && out.size() > 0 &&
         current_backend().try_launch(primitive::Attention{
             queries, keys, values, options.mask, out, *options.scale, options.causal_offset,
             log_sums, options.softcap, options.window});
}

}  // namespace

Tensor grouped_matmul(const Tensor& a, const Tensor& b, DType dtype) {
  require(a.rank() == 4 && b.rank() == 4 && b.shape(1) > 0 && a.shape(1) % b.shape(1) == 0,
          "the heads of {} do not suit those of {}", a, b);
  const std::int64_t rows = a.shape(1) / b.shape(1) * a.shape(2);
  const Tensor product = matmul(reshape(a, {a.shape(0), b.shape(1), rows, a.shape(3)}), b, dtype);
  return reshape(product, a.shape().first(3) + Dims{b.shape(3)});
}

bool try_attention_with_log_sums(const Tensor& queries, const Tensor& keys, const Tensor& values,
                                 const AttentionOptions& options, const Tensor& out,
                                 const Tensor& log_sums) {
  const Tensor columns = log_sums.unsqueeze(3);
  return try_fused(queries, keys, values, completed(queries, keys, values, options), out, &columns);
}

Attended attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                   const AttentionOptions& given) {
  const AttentionOptions options = completed(queries, keys, values, given);
  const DType dtype = queries.dtype();
  const DType wide = accumulator_type(dtype);
  const std::int64_t length = queries.shape(2);
  const std::int64_t key_count = keys.shape(2);

  // With the heads inside the sequence, which is how the next node usually wants them.
  Attended result{allocate(dtype, {queries.shape(0), length, queries.shape(1), values.shape(3)})
                      .move_axis(1, 2),
                  {}};
  if (try_fused(queries, keys, values, options, result.values, nullptr)) return result;

  // Taking the queries in blocks bounds the memory of the scores, and skips the keys that a causal
  // mask hides from a whole block. Their terms would be exact zeros, unless a value is not finite.
  constexpr std::int64_t block_scores = 1 << 19;
  const std::int64_t scores_per_query = element_count(queries.shape().first(2) + Dims{key_count});
  constexpr std::int64_t least_rows = 48;
  // With more, the softmax of a short window would not be one run.
  const std::int64_t most_rows = options.window > 0 ? reduction_block / 4 : block_scores;
  const std::int64_t block =
      options.wanted_scores
          ? length
          : std::clamp(block_scores / (scores_per_query + 1), least_rows, most_rows);

  const bool skips = options.causal_offset && !options.wanted_scores &&
                     std::min(block, length) + *options.causal_offset < key_count &&
                     are_finite(values);
  std::int64_t first = 0;
  do {
    const std::int64_t rows = std::min(block, length - first);
    const std::int64_t seen =
        skips ? std::min(key_count, first + rows + *options.causal_offset) : key_count;
    const std::int64_t start =
        options.window > 0
            ? primitive::first_summed_key(first + options.causal_offset.value_or(0), options.window)
            : 0;
    const Tensor products = grouped_matmul(
        queries.slice(2, first, rows), keys.slice(2, start, seen - start).move_axis(2, 3), wide);
    const Tensor weights = softmax(adjust(products, first, start, options, ScoreStage::masked), -1,
                                   SoftmaxForm::zero_if_all_masked);
    if (const auto stage = options.wanted_scores) {
      result.scores =
          convert(stage == ScoreStage::normalized ? weights
                                                  : adjust(products, first, start, options, *stage),
                  dtype);
    }
    const Tensor part = grouped_matmul(weights, values.slice(2, start, seen - start), dtype);
    if (rows == length) return {part, result.scores};
    copy_into(part, result.values.slice(2, first, rows));
    first += rows;
  } while (first < length);
  return result;
}

}  // namespace anybf16::ops
