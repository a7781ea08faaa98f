// The keys and values that one layer keeps of one text, and attention to them.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/optional_primitives.hpp"
#include "ops/attention.hpp"

namespace anybf16::ops {

/// Its blocks lie on the current device. A copy shares them until one side writes, so texts that
/// start alike keep that start once. The length of the text is the caller's to keep.
class KeyBlocks {
 public:
  /// Writes [heads, tokens, size] keys and values after the first `length` tokens.
  void write(std::int64_t length, const Tensor& keys, const Tensor& values);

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
/// the scale, the soft cap and the window.
Tensor cached_attention(const Tensor& queries, std::span<const primitive::CachedText> texts,
                        const AttentionOptions& options);

}  // namespace anybf16::ops
