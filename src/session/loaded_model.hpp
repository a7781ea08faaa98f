#pragma once

#include <vector>

#include "frontends/onnx/model.hpp"
#include "graph/executor.hpp"
#include "session/signature.hpp"

namespace anybf16::onnx_import {

/// A model that is ready to run in the context that loaded it. It needs `model` no longer.
struct LoadedModel {
  explicit LoadedModel(Model& model);

  Signature signature;
  graph::Graph graph;
  std::vector<TensorInfo> outputs;
};

}  // namespace anybf16::onnx_import
