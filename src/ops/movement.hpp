// Operations that move elements without changing them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "anybf16/tensor.hpp"
#include "ops/kv_cache.hpp"

namespace anybf16::ops {

/// `from` broadcasts to `to`, has its type, and is apart from it.
void copy_into(const Tensor& from, const Tensor& to);

/// A new row-major tensor.
Tensor copy(const Tensor& x);

/// `x` itself if it is contiguous.
Tensor contiguous(const Tensor& x);

/// On the current device: `x` itself if nothing else can see a change to it.
Tensor writable(Tensor x);

/// A view where strides allow.
Tensor reshape(const Tensor& x, const Dims& shape);

/// [the axes before `axis`, the rest].
Tensor flatten(const Tensor& x, int axis);

/// If the first part is the contents of one of `caches`, the others are appended there if they fit.
Tensor concat(std::span<const Tensor* const> parts, std::int64_t axis,
              std::span<KvCache> caches = {});

/// Joins one part or more along a new `axis` of the result.
Tensor stack(std::vector<Tensor> parts, std::int64_t axis);

Tensor tile(const Tensor& x, const Dims& repeats);

enum class PadMode { constant, reflect, edge, wrap };

/// A negative amount crops. `value` is a scalar, or no tensor for zero.
Tensor pad(const Tensor& x, const Dims& before, const Dims& after, PadMode mode = PadMode::constant,
           const Tensor& value = {});

}  // namespace anybf16::ops
