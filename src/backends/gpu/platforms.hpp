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
  std::string absence;  ///< Why the driver did not load, or a device did not open.
};

struct Platform {
  std::string_view name;
  /// Opens the device of that name, or all if it is empty, unless they are open already.
  Discovery (*discover)(std::string_view only);
};

std::span<const Platform> platforms();

}  // namespace anybf16::gpu
