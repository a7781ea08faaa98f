#pragma once

#include "frontends/onnx/builder.hpp"

namespace anybf16::onnx_import {

/// What com.microsoft.Attention does after its product. `inputs` are the queries, keys and values
/// side by side, and then, if there are any, the padding, the past and what to add to the scores.
void attend_to_projections(Builder& n, Values inputs);

}  // namespace anybf16::onnx_import
