// Finding NVRTC and cuBLASLt, which are installed apart from the driver.
#pragma once

#include <compare>
#include <functional>
#include <string_view>

#include "base/os/shared_library.hpp"

namespace anybf16::gpu {

// The major versions whose libraries are looked for.
constexpr int oldest_cuda = 12;
constexpr int newest_cuda = 13;

/// A release of CUDA.
struct CudaVersion {
  int major;
  int minor;

  auto operator<=>(const CudaVersion&) const = default;
};

/// Offers `use` each version of lib`name`.so that works with a driver for `driver`, newest first,
/// until it does not throw. They come from pip's wheels or from the system. Throws if none will do.
void use_cuda_library(std::string_view name, CudaVersion driver,
                      const std::function<void(const os::SharedLibrary&)>& use);

}  // namespace anybf16::gpu
