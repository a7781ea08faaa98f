// The keys and values that one layer keeps of one text, and attention to them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/optional_primitives.hpp"
#include "ops/attention.hpp"
#include "ops/key_pool.hpp"

namespace anybf16::ops {

/// Its blocks lie in main memory, or in the pages of a device. A copy shares them until one side
/// writes, so texts that start alike keep that start once. The length of the text is the caller's
/// to keep.
class KeyBlocks {
 public:
  /// Writes [heads, tokens, size] keys and values after the first `length` tokens.
  void write(std::int64_t length, const Tensor& keys, const Tensor& values);

  /// On a device: gives `count` tokens after the first `length` pages that no other text has.
  void reserve(std::int64_t length, std::int64_t count, KeyPool& pool);

  /// Frees the blocks that have none of the tokens from `first` up to `end`.
  void keep(std::int64_t first, std::int64_t end);

  /// The first token that has not been freed.
  std::int64_t first_kept() const { return first_kept_; }

  /// The last `count` of the first `length` tokens, for `cached_attention`.
  primitive::CachedText last(std::int64_t count, std::int64_t length) const;

 private:
  std::vector<std::shared_ptr<primitive::KeyBlock>> blocks_;
  std::int64_t first_kept_ = 0;
};

/// Causal attention on [1, heads, the texts' tokens in turn, size] queries. Of the options it takes
/// the scale, the soft cap and the window. It runs on the CPU.
Tensor cached_attention(const Tensor& queries, std::span<const primitive::CachedText> texts,
                        const AttentionOptions& options);

/// What one step gives a layer's attention, as [1, heads, rows, size]. See
/// primitive::PagedAttention.
struct NewRows {
  const Tensor& queries;
  const Tensor& keys;
  const Tensor& values;
  const Tensor& cosines;
  const Tensor& sines;
};

/// The same on a device, which first writes the keys and values to their pages.
Tensor paged_attention(const NewRows& rows, const primitive::KeyPages& pages,
                       const AttentionOptions& options);

}  // namespace anybf16::ops
