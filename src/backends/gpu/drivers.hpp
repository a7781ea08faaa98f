#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "backends/gpu/driver.hpp"

namespace anybf16::gpu {

/// Opening a device takes time and some of its memory, so that waits until it is wanted.
struct UnopenedDriver {
  std::string device;
  std::function<std::unique_ptr<Driver>()> open;
};

using Drivers = std::vector<UnopenedDriver>;

// One for each usable device. If there is none, these throw the reason.
Drivers opencl_drivers();
Drivers cuda_drivers();

}  // namespace anybf16::gpu
