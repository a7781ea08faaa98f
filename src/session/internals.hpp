#pragma once

#include <vector>

#include "anybf16/session.hpp"
#include "frontends/checkpoint/import.hpp"
#include "graph/executor.hpp"

namespace anybf16 {

/// What the layers after this one may ask of a session, and its users may not.
struct SessionInternals {
  /// `InferenceSession::run_in_place`, with all of the executor's options.
  static std::vector<Tensor> run(const InferenceSession& session, Feeds feeds,
                                 const graph::RunOptions& options);

  /// The same on one tensor, or none, for each input. Nothing checks them.
  static std::vector<Tensor> run(const InferenceSession& session, std::vector<Tensor> inputs,
                                 const graph::RunOptions& options);

  /// With the graph that `graph::draft_of` makes.
  static InferenceSession draft_of(const InferenceSession& session);

  static const graph::Graph& graph_of(const InferenceSession& session);

  /// An ONNX model has none.
  static const checkpoint::CacheRules& cache_rules(const InferenceSession& session);
};

}  // namespace anybf16
