#include "ops/spelled.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "core/shapes.hpp"
#include "ops/elementwise.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"

namespace anybf16::ops {
namespace {

struct Operands {
  const Tensor& queries;
  const Tensor& keys;
  const Tensor& values;
};

std::vector<const Tensor*> addresses_of(const std::vector<Tensor>& tensors) {
  std::vector<const Tensor*> addresses;
  addresses.reserve(tensors.size());
  for (const Tensor& tensor : tensors) addresses.push_back(&tensor);
  return addresses;
}

Tensor attend_in_steps(const Operands& x, const SpelledAttentionOptions& options) {
  Tensor weights = softmax(matmul(x.queries, x.keys, {}, options.adjust), -1);
  if (options.zero_nans)
    weights = map([](Expr w) { return select(is_nan(w), w.constant(0), w); }, weights);
  return matmul(convert(weights, options.weights_type), x.values, options.weights_type);
}

/// Nothing unless the operands are matrices that suit each other, and `adjust` keeps that shape.
std::optional<Dims> shape_of_scores(const Operands& x, const Epilogue& adjust) {
  if (x.queries.rank() < 2 || x.keys.rank() < 2 || x.values.rank() < 2 ||
      x.queries.shape(-1) != x.keys.shape(-2) || x.keys.shape(-1) != x.values.shape(-2) ||
      x.queries.size() == 0 || x.keys.size() == 0 || x.values.size() == 0)
    return std::nullopt;
  const Dims batch =
      broadcast_shapes(broadcast_shapes(batch_of(x.queries), batch_of(x.keys)), batch_of(x.values));
  const Dims shape = batch + Dims{x.queries.shape(-2), x.keys.shape(-1)};
  return adjust.keeps(shape) ? std::optional(shape) : std::nullopt;
}

/// No tensor if the device has no kernel for these operands.
Tensor attend_in_one_kernel(const Operands& x, const SpelledAttentionOptions& options,
                            const Dims& scores) {
  const Program* program = options.adjust.program;
  const DType score_type = program != nullptr ? program->dtype() : DType::bf16;
  const bool in_bf16 = x.queries.dtype() == DType::bf16 && x.keys.dtype() == DType::bf16 &&
                       x.values.dtype() == DType::bf16 && options.weights_type == DType::bf16;
  if (scores.size() > 4 || !in_bf16 || (score_type != DType::bf16 && score_type != DType::f32) ||
      !current_backend().has_kernel<primitive::SpelledAttention>())
    return {};

  const Dims shape = Dims::filled(4 - scores.size(), 1) + scores;
  const auto by_heads = [&](const Tensor& t) {
    return t.broadcast_to(shape.first(2) + t.shape().from(t.rank() - 2));
  };
  std::vector<Tensor> operands;
  operands.reserve(options.adjust.operands.size());
  for (const Tensor* operand : options.adjust.operands)
    operands.push_back(operand->broadcast_to(shape));
  std::optional<primitive::Epilogue> adjust;
  if (program != nullptr) adjust.emplace(*program, operands);

  // With the heads inside the sequence, which is how the next node usually wants them.
  Tensor out =
      allocate(DType::bf16, {shape[0], shape[2], shape[1], x.values.shape(-1)}).move_axis(1, 2);
  if (!current_backend().try_launch(primitive::SpelledAttention{
          by_heads(as_left_operand(x.queries)), by_heads(as_right_operand(x.keys)),
          by_heads(as_right_operand(x.values)), adjust ? &*adjust : nullptr, options.zero_nans,
          out}))
    return {};
  while (out.rank() > scores.size()) out = out.at(0, 0);
  return out;
}

Tensor attend_in_blocks(const Operands& x, const SpelledAttentionOptions& options,
                        const Dims& scores) {
  // On a device a launch costs more than a pass over memory.
  const std::int64_t block_scores = current_backend().memory() != nullptr ? 1 << 24 : 1 << 20;
  constexpr std::int64_t least_rows = 96;  // Each block packs all the keys and values again.
  const std::int64_t length = x.queries.shape(-2);
  const std::int64_t block = std::max(least_rows, block_scores / (element_count(scores) / length));
  if (block >= length) return attend_in_steps(x, options);

  std::vector<Tensor> parts;
  for (std::int64_t first = 0; first < length; first += block) {
    const auto rows = [&](const Tensor& t) {
      const bool varies = t.rank() >= 2 && t.shape(-2) == length;
      return varies ? t.slice(-2, first, std::min(block, length - first)) : t;
    };
    std::vector<Tensor> operands;
    operands.reserve(options.adjust.operands.size());
    for (const Tensor* operand : options.adjust.operands) operands.push_back(rows(*operand));
    const auto addresses = addresses_of(operands);
    SpelledAttentionOptions own = options;
    own.adjust.operands = addresses;
    parts.push_back(attend_in_steps({rows(x.queries), x.keys, x.values}, own));
    Interruptible::poll();
  }
  return concat(addresses_of(parts), -2);
}

}  // namespace

Tensor spelled_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                         const SpelledAttentionOptions& options) {
  const Operands x{queries, keys, values};
  const std::optional<Dims> scores = shape_of_scores(x, options.adjust);
  if (!scores) return attend_in_steps(x, options);
  Tensor out = attend_in_one_kernel(x, options, *scores);
  return out ? out : attend_in_blocks(x, options, *scores);
}

Tensor spelled_rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines) {
  const std::array operands{&x, &cosines, &sines};
  const auto suits = [&](const Tensor* t) {
    return t->dtype() == DType::bf16 && t->rank() > 0 && t->shape(-1) == x.shape(-1) &&
           t->stride(-1) == 1;
  };
  if (std::ranges::all_of(operands, suits) && x.size() > 0 && common_shape(operands) == x.shape()) {
    Tensor out = laid_out_like(x, allocate(x.dtype(), x.shape()));
    if (out.stride(-1) == 1 &&
        current_backend().try_launch(primitive::SpelledRotate{x, cosines.broadcast_to(x.shape()),
                                                              sines.broadcast_to(x.shape()), out}))
      return out;
  }
  const std::int64_t half = x.shape(-1) / 2;
  const Tensor negated = map([](Expr v) { return negative(v); }, x.slice(-1, half, half));
  const Tensor first = x.slice(-1, 0, half);
  return map([](Expr v, Expr cos, Expr turned, Expr sin) { return v * cos + turned * sin; }, x,
             cosines, concat(std::array{&negated, &first}, -1), sines);
}

}  // namespace anybf16::ops
