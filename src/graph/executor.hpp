#pragma once

#include <vector>

#include "anybf16/trace.hpp"
#include "graph/graph.hpp"
#include "graph/memory_plan.hpp"

namespace anybf16::graph {

/// Does `work`, and waits for the device even if it throws: a fault there came first, and must not
/// be left for later work to find.
void run_and_finish(const std::function<void()>& work);

/// A graph that is ready to run, on any number of threads at once.
class Executor {
 public:
  /// Without `optimize` only `upload_constants` runs, and each node's results are copied to new
  /// row-major tensors.
  Executor(Graph graph, bool optimize);

  const Graph& graph() const { return graph_; }

  /// The outputs may be views of the inputs, of constants, or of each other.
  std::vector<Tensor> run(std::vector<Tensor> inputs, Trace* trace = nullptr) const;

 private:
  bool optimize_;
  Graph graph_;
  MemoryPlan plan_;
  std::size_t most_inputs_ = 0;
  std::size_t most_outputs_ = 0;
};

}  // namespace anybf16::graph
