#pragma once

#include <memory>
#include <vector>

#include "backends/gpu/driver.hpp"

namespace anybf16::gpu {

using Drivers = std::vector<std::unique_ptr<Driver>>;

// A driver for each usable device. If there is none, these throw the reason.
Drivers opencl_drivers();
Drivers cuda_drivers();

}  // namespace anybf16::gpu
