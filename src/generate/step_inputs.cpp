#include "generate/step_inputs.hpp"

#include <algorithm>

#include "base/check.hpp"
#include "core/context.hpp"
#include "generate/fed_caches.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"

namespace anybf16::generate {
namespace {

/// `values` under the declared leading axes: the batch, and for Qwen's positions three copies.
Tensor shaped_for(const TensorInfo& input, const Tensor& values) {
  const int rank = input.shape ? static_cast<int>(input.shape->size()) : 2 * values.rank();
  Dims shape;
  for (int axis = 0; axis < rank - values.rank(); ++axis) {
    const auto* fixed = input.shape ? std::get_if<std::int64_t>(&(*input.shape)[axis]) : nullptr;
    shape.push_back(fixed != nullptr ? *fixed : 1);
  }
  return ops::contiguous(ops::convert(values, input.dtype).broadcast_to(shape + values.shape()));
}

Tensor values_for(const TensorInfo& input, const Step& step) {
  const std::int64_t count = std::ssize(step.tokens);
  if (input.name == "input_ids") return ops::from_ints(step.tokens);
  if (input.name == "attention_mask") return ops::full({step.past + count}, 1, DType::i64);
  if (input.name == "position_ids")
    return ops::arange(step.past + count).slice(0, step.past, count);
  if (input.name == "num_logits_to_keep") return ops::from_ints({&step.logit_count, 1}).at(0, 0);
  if (input.name == "text_length") return ops::from_ints({&step.text_length, 1}).at(0, 0);
  if (input.name == "use_cache_branch") return ops::scalar(step.past > 0 ? 1 : 0, DType::boolean);
  fail("input {} is not a known one of language models", quote(input.name));
}

}  // namespace

Feeds step_inputs(const InferenceSession& session, const Step& step) {
  const ContextScope on_the_cpu({.threads = 1});
  Feeds feeds;
  for (const TensorInfo& input : session.inputs()) {
    if (!is_cache(input)) feeds.emplace(input.name, shaped_for(input, values_for(input, step)));
  }
  return feeds;
}

std::int64_t longest_step(const InferenceSession& session) {
  const auto ids = std::ranges::find(session.inputs(), "input_ids", &TensorInfo::name);
  require(ids != session.inputs().end(), "the model has no input \"input_ids\"");
  // Enough to keep the products busy, and few enough to bound the memory of a long prompt.
  constexpr std::int64_t chunk = 256;
  if (ids->allows({1, 1}) && ids->allows({1, chunk})) return chunk;
  require(ids->allows({1, 1}), "\"input_ids\" is {}, so the model cannot take one token",
          to_string(*ids));
  return 1;
}

}  // namespace anybf16::generate
