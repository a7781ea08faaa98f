// The heads of attention: splitting a hidden axis into them, and rotating them.
#pragma once

#include <cstdint>
#include <span>

#include "anybf16/tensor.hpp"
#include "ops/kv_cache.hpp"

namespace anybf16::ops {

/// [batch, sequence, heads * size] as [batch, heads, sequence, size]. Other ranks stay as they are.
Tensor split_heads(const Tensor& x, std::int64_t heads);

/// [batch, heads, sequence, size] as [batch, sequence, heads * size].
Tensor flatten_heads(const Tensor& x);

/// The keys or values `x`, after those of `past`, which may be no tensor.
Tensor after_past(const Tensor& past, const Tensor& x, std::span<KvCache> caches);

/// The reverse of `split_heads`, if `original` had three axes.
Tensor join_heads(const Tensor& x, const Tensor& original);

/// The rotary embedding of [batch, heads, sequence, size]. The angles are [batch, sequence, pairs],
/// or with `positions`, tables to look those up in. Elements past the pairs stay as they are.
Tensor rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines, const Tensor& positions,
              bool interleaved);

}  // namespace anybf16::ops
