// Finding the OpenCL and CUDA devices.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/backend.hpp"

namespace anybf16::gpu {

struct Discovery {
  std::vector<const Backend*> backends;
  std::string absence;  ///< Why there are none.
};

struct Platform {
  std::string_view name;
  /// Loads the driver, the first time.
  const Discovery& (*discover)();
};

std::span<const Platform> platforms();

}  // namespace anybf16::gpu
