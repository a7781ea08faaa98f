#pragma once

#include <cstddef>
#include <memory>

#include "backends/gpu/cuda/libraries.hpp"
#include "backends/gpu/driver.hpp"

struct cublasLtContext;

namespace anybf16::gpu {

/// cuBLASLt, on the device whose context is current.
class MatrixUnits {
 public:
  static constexpr std::size_t workspace_bytes = 32 << 20;

  /// The newest cuBLASLt that works with the driver. Throws if there is none.
  MatrixUnits(Handle workspace, Handle stream, CudaVersion driver);

  void multiply(const MatrixProduct& product) const;

 private:
  struct Api;

  std::shared_ptr<const Api> api_;
  cublasLtContext* library_ = nullptr;
  Handle workspace_;
  Handle stream_;
  Handle preference_ = nullptr;
};

}  // namespace anybf16::gpu
