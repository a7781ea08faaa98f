// NVRTC, which needs no GPU.
#pragma once

#include <memory>
#include <string>

#include "backends/gpu/cuda/libraries.hpp"
#include "backends/gpu/driver.hpp"

namespace anybf16::gpu {

class CudaCompiler {
 public:
  /// The newest NVRTC that suits the driver and a card of compute capability `sm`, such as 61.
  /// Throws if none is installed.
  CudaCompiler(int sm, CudaVersion driver);

  /// What the card offers, but for its limits.
  DriverInfo describe(const std::string& name, const std::string& hardware) const;

  struct Output {
    std::string binary;  ///< A cubin, or PTX if the card is newer than NVRTC.
    std::string log;
  };

  Output compile(const std::string& source, const char* extra_option = nullptr) const;

 private:
  struct Api;

  /// Throws unless this NVRTC makes code that the card and the driver can run.
  void choose(const os::SharedLibrary& library);

  int sm_;
  CudaVersion driver_;
  std::shared_ptr<const Api> api_;
  CudaVersion version_{};
  std::string architecture_;
};

}  // namespace anybf16::gpu
