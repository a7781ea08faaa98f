// The halves of a layer. Each takes and gives [batch, sequence, width], and is given the module of
// the whole layer.
#pragma once

#include "frontends/checkpoint/step.hpp"

namespace anybf16::checkpoint {

ValueId attention(const Module& layer, std::size_t index, Step& step, ValueId x);

/// Qwen3.5's linear attention.
ValueId gated_delta_net(const Module& layer, std::size_t index, Step& step, ValueId x);

/// LFM2's gated convolution.
ValueId short_conv(const Module& layer, std::size_t index, Step& step, ValueId x);

/// An MLP, experts, or both. `residual` is `x` before its norm.
ValueId feed_forward(const Module& layer, std::size_t index, ValueId x, ValueId residual);

}  // namespace anybf16::checkpoint
