#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// Each tensor is [batch, sequence, heads * size], as ONNX's LinearAttention takes it.
struct LinearAttentionInputs {
  Tensor queries;
  Tensor keys;
  Tensor values;
  Tensor log_decay;  ///< Optional. One for each head, or for each element of its key.
  Tensor beta;       ///< Optional: the rate of the delta rule.
  std::int64_t query_heads;
  std::int64_t value_heads;
  double scale;  ///< Zero for 1 / sqrt(key size).
};

/// Returns the outputs. `state` is [batch, value heads, key size, value size], or no tensor for
/// zeros, and becomes the last state in f32.
Tensor linear_attention(const LinearAttentionInputs& in, Tensor& state);

}  // namespace anybf16::ops
