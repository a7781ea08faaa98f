// Running a kernel: one block after another, with a fiber for each thread.
#pragma once

#include <cuda.h>

#include <span>
#include <string>
#include <vector>

#include "card.hpp"
#include "kernel.hpp"

namespace stand_in {

constexpr int max_block_threads = 1024;

struct Grid {
  std::string name;
  const Kernel* kernel;
  unsigned blocks;
  unsigned threads;
  bool overlaps;  ///< Whether it may start before earlier kernels have ended.
  std::vector<Word> arguments;
};

CUresult run(Grid grid, const Card& card);

/// Ends the launch. Only one of its threads may call this.
[[noreturn]] void trap(CUresult status, const char* cause);

}  // namespace stand_in
