// Counter-based random numbers: element i of a result follows from the seed and from i alone, so it
// is the same on every device.
#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// From the operating system.
std::uint64_t fresh_seed();

/// In [low, high).
Tensor random_uniform(const Dims& shape, double low, double high, DType dtype, std::uint64_t seed);

Tensor random_normal(const Dims& shape, double mean, double deviation, DType dtype,
                     std::uint64_t seed);

/// [batch, samples] classes as i64, drawn by the softmax of the [batch, classes] `logits`.
Tensor random_classes(const Tensor& logits, std::int64_t samples, std::uint64_t seed);

}  // namespace anybf16::ops
