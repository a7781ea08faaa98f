#pragma once

#include <vector>

#include "frontends/checkpoint/import.hpp"
#include "frontends/onnx/model.hpp"
#include "graph/executor.hpp"
#include "graph/prepare.hpp"
#include "session/signature.hpp"

namespace anybf16 {

/// A model that is ready to run in the context that loaded it.
struct LoadedModel {
  /// It needs `model` no longer.
  explicit LoadedModel(onnx_import::Model& model, const graph::PrepareOptions& options = {});
  LoadedModel(checkpoint::Imported imported, const graph::PrepareOptions& options);

  Signature signature;
  graph::Graph graph;
  std::vector<TensorInfo> outputs;
  checkpoint::CacheRules cache_rules;
};

}  // namespace anybf16
