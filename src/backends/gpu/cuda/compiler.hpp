// NVRTC, which needs no GPU.
#pragma once

#include <string>

#include "backends/gpu/driver.hpp"

namespace anybf16::gpu {

/// What a device of compute capability `sm`, such as 80, offers. Throws if NVRTC cannot be loaded.
DriverInfo describe_cuda_device(const std::string& name, const std::string& hardware, int sm);

/// A cubin.
std::string compile_for_cuda(const std::string& source, int sm);

}  // namespace anybf16::gpu
