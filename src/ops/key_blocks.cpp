#include "ops/key_blocks.hpp"

#include <algorithm>
#include <cmath>

#include "core/shapes.hpp"
#include "ops/devices.hpp"
#include "ops/movement.hpp"

namespace anybf16::ops {
namespace {

using primitive::CachedText;
using primitive::KeyBlock;

constexpr std::int64_t key_strip = KeyBlock::strip_columns;

/// For keys and values like these.
std::shared_ptr<KeyBlock> new_block(const Tensor& keys, const Tensor& values) {
  const std::int64_t heads = keys.shape(0);
  return std::make_shared<KeyBlock>(
      allocate(DType::bf16, {heads, KeyBlock::tokens / key_strip, keys.shape(2), key_strip}),
      allocate(DType::bf16,
               {heads, ceil_div(values.shape(2), key_strip), KeyBlock::tokens, key_strip}));
}

void copy_first_tokens(const KeyBlock& from, const KeyBlock& to, std::int64_t count) {
  const std::int64_t strips = ceil_div(count, key_strip);
  copy_into(from.keys.slice(1, 0, strips), to.keys.slice(1, 0, strips));
  copy_into(from.values.slice(2, 0, count), to.values.slice(2, 0, count));
}

void write_to_block(const KeyBlock& block, std::int64_t at, const Tensor& keys,
                    const Tensor& values) {
  const std::int64_t count = keys.shape(1);
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t column = (at + done) % key_strip;
    const std::int64_t part = std::min(count - done, key_strip - column);
    copy_into(keys.slice(1, done, part).move_axis(1, 2),
              block.keys.at(1, (at + done) / key_strip).slice(2, column, part));
    done += part;
  }
  const std::int64_t strips = block.values.shape(1);
  const std::int64_t missing = strips * key_strip - values.shape(2);
  const Tensor whole = missing > 0 ? pad(values, {0, 0, 0}, {0, 0, missing}) : values;
  copy_into(reshape(whole, {values.shape(0), count, strips, key_strip}).move_axis(1, 2),
            block.values.slice(2, at, count));
}

/// Without the batch axis, and contiguous along the last.
Tensor heads_of(const Tensor& x) { return !x ? x : (x.stride(3) == 1 ? x : copy(x)).at(0, 0); }

/// With the heads inside the sequence, which is how the next node wants them.
Tensor result_for(const Tensor& queries) {
  return allocate(DType::bf16, {1, queries.shape(2), queries.shape(1), queries.shape(3)})
      .move_axis(1, 2);
}

double scale_for(const Tensor& queries, const AttentionOptions& options) {
  return options.scale.value_or(1 / std::sqrt(static_cast<double>(queries.shape(3))));
}

}  // namespace

void KeyBlocks::write(std::int64_t length, const Tensor& keys, const Tensor& values) {
  blocks_.resize(ceil_div(length + keys.shape(1), KeyBlock::tokens));
  for (std::int64_t done = 0; done < keys.shape(1);) {
    std::shared_ptr<KeyBlock>& block = blocks_[(length + done) / KeyBlock::tokens];
    const std::int64_t at = (length + done) % KeyBlock::tokens;
    if (block.use_count() != 1) {
      std::shared_ptr<KeyBlock> own = new_block(keys, values);
      if (at > 0) copy_first_tokens(*block, *own, at);
      block = std::move(own);
    }
    const std::int64_t count = std::min(keys.shape(1) - done, KeyBlock::tokens - at);
    write_to_block(*block, at, keys.slice(1, done, count), values.slice(1, done, count));
    done += count;
  }
}

void KeyBlocks::reserve(std::int64_t length, std::int64_t count, KeyPool& pool) {
  blocks_.resize(ceil_div(length + count, KeyBlock::tokens));
  for (std::int64_t i = length / KeyBlock::tokens; i < std::ssize(blocks_); ++i) {
    if (blocks_[i].use_count() != 1)
      blocks_[i] = pool.take(i * KeyBlock::tokens < length ? blocks_[i].get() : nullptr);
  }
}

void KeyBlocks::keep(std::int64_t first, std::int64_t end) {
  blocks_.resize(ceil_div(end, KeyBlock::tokens));
  if (end == 0) first_kept_ = 0;
  for (; first_kept_ + KeyBlock::tokens <= first; first_kept_ += KeyBlock::tokens)
    blocks_[first_kept_ / KeyBlock::tokens].reset();
}

CachedText KeyBlocks::last(std::int64_t count, std::int64_t length) const {
  return {std::span(blocks_).first(ceil_div(length, KeyBlock::tokens)), length, count};
}

Tensor cached_attention(const Tensor& queries, std::span<const CachedText> texts,
                        const AttentionOptions& options) {
  Tensor out = result_for(queries);
  launch(primitive::CachedAttention{heads_of(queries), texts, out.at(0, 0),
                                    scale_for(queries, options), options.softcap, options.window});
  return out;
}

Tensor paged_attention(const NewRows& rows, const primitive::KeyPages& pages,
                       const AttentionOptions& options) {
  Tensor out = result_for(rows.queries);
  launch(primitive::PagedAttention{
      heads_of(rows.queries), heads_of(rows.keys), heads_of(rows.values), heads_of(rows.cosines),
      heads_of(rows.sines), pages, out.at(0, 0).move_axis(0, 1), scale_for(rows.queries, options),
      options.softcap, options.window});
  return out;
}

}  // namespace anybf16::ops
