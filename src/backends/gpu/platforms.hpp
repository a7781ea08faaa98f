// Finding the OpenCL and CUDA devices.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/gpu/drivers.hpp"
#include "core/backend.hpp"

namespace anybf16::gpu {

struct Discovery {
  std::vector<const Backend*> backends;
  /// The platform if its driver did not load, or each device that did not open, and the reason.
  std::vector<std::pair<std::string, std::string>> absences;
};

struct Platform {
  std::string_view name;
  Drivers (*find_drivers)();

  /// Opens the device of that name, or all if it is empty, unless they are open already. They
  /// may yet be refused.
  Discovery discover(std::string_view only) const;
};

std::span<const Platform> platforms();

}  // namespace anybf16::gpu
