// Layers that exporters spell out in several nodes. Each rounds where those nodes would, and so has
// their bits.
#pragma once

#include "ops/epilogue.hpp"

namespace anybf16::ops {

struct SpelledAttentionOptions {
  Epilogue adjust;     ///< From the products to the scores: a scale, a mask or a cap.
  bool zero_nans;      ///< Whether zero takes the place of a NaN that the softmax gives.
  DType weights_type;  ///< To which the softmax is then rounded.
};

/// softmax(adjust(queries @ keys)) @ values. Only a few rows of scores exist at a time.
Tensor spelled_attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                         const SpelledAttentionOptions& options);

/// x * cosines + concat(-second half of x, first half) * sines, along an even last axis.
Tensor spelled_rotate(const Tensor& x, const Tensor& cosines, const Tensor& sines);

}  // namespace anybf16::ops
