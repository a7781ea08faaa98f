#pragma once

#include <atomic>

#include "anybf16/generate.hpp"

namespace anybf16::python {

/// Python may give one sampler to several threads.
struct GuardedSampler {
  Sampler sampler;
  std::atomic_flag in_use = {};
};

}  // namespace anybf16::python
