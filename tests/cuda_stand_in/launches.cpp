// The part of CUDA's driver API that launches kernels and graphs.
#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "accesses.hpp"
#include "driver.hpp"
#include "settings.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
struct CUgraph_st {
  std::vector<stand_in::Grid> grids;
};

struct CUgraphExec_st : CUgraph_st {};

using namespace stand_in;

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** arguments,
                          void** extra) {
  return in_context([&](Card& card) {
    CUstream stream = config->hStream;
    const bool is_captured = stream != nullptr && stream->captured;
    if (function->card != &card || !(is_captured || card.works_on(stream)))
      return CUDA_ERROR_INVALID_HANDLE;
    const bool overlaps = config->numAttrs > 0;
    if (config->gridDimY != 1 || config->gridDimZ != 1 || config->blockDimY != 1 ||
        config->blockDimZ != 1 || config->sharedMemBytes != 0 || extra != nullptr ||
        (overlaps &&
         (!is_captured || card.sm < 90 || config->numAttrs > 1 ||
          config->attrs->id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION))) {
      return explain(CUDA_ERROR_NOT_SUPPORTED, "only plain launches along one axis are known");
    }
    const Kernel& kernel = *function->kernel;
    Grid grid{function->name, &kernel, config->gridDimX, config->blockDimX, overlaps, {}};
    const unsigned max_threads = std::min(kernel.max_threads, max_block_threads);
    if (grid.blocks == 0 || grid.blocks > INT32_MAX || grid.threads == 0 ||
        grid.threads > max_threads)
      return CUDA_ERROR_INVALID_VALUE;
    log(fmt::format("{} {} {} {}", is_captured ? "capture" : "launch", grid.name, grid.blocks,
                    grid.threads));
    if (planted("skip") == function->name) return CUDA_SUCCESS;
    for (int i = 0; i < kernel.parameters; ++i)
      grid.arguments.push_back(*static_cast<const Word*>(arguments[i]));
    is_captured ? stream->captured->push_back(grid)
                : card.enqueue([grid, &card] { return run(grid, card); });
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  return in_context([&](Card& card) {
    if (stream == nullptr || stream->card != &card || stream->captured)
      return CUDA_ERROR_ILLEGAL_STATE;
    stream->captured.emplace();
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  return in_context([&](Card&) {
    if (stream == nullptr || !stream->captured) return CUDA_ERROR_ILLEGAL_STATE;
    *graph = new CUgraph_st{std::move(*stream->captured)};
    stream->captured.reset();
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* ready, CUgraph graph, unsigned long long flags) {
  return in_context([&](Card&) {
    if (flags != 0) return CUDA_ERROR_NOT_SUPPORTED;
    *ready = new CUgraphExec_st{*graph};
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream) {
  return on_stream(stream, [&](Card& card) {
    log(fmt::format("graph {}", graph->grids.size()));
    card.enqueue([grids = graph->grids, &card] {
      forget_writes();
      CUresult status = CUDA_SUCCESS;
      for (const Grid& grid : grids) status = status == CUDA_SUCCESS ? run(grid, card) : status;
      return status;
    });
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph) {
  delete graph;
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
