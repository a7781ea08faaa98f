// Running a graph that `prepare` has seen, on any number of threads at once.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "anybf16/trace.hpp"
#include "graph/graph.hpp"

namespace anybf16::graph {

struct RunOptions {
  Trace* trace = nullptr;  ///< If set, each node is appended to it.
  /// Some inputs may be the contents of these, to which the graph may then append in place.
  std::span<ops::KvCache> caches = {};
  Texts texts = {};           ///< See graph/texts.hpp.
  bool reproducible = false;  ///< If set, the run is so even if its session is not.
};

/// The outputs may be views of the inputs, of constants, or of each other.
std::vector<Tensor> run(const Graph& graph, std::vector<Tensor> inputs,
                        const RunOptions& options = {});

/// The same as a part of a run that is under way.
std::vector<Tensor> run_subgraph(const Graph& graph, std::vector<Tensor> inputs,
                                 const RunOptions& options);

/// Does `work`, and waits for the device even if it throws: a fault there came first, and must not
/// be left for later work to find.
void run_and_finish(const std::function<void()>& work);

}  // namespace anybf16::graph
