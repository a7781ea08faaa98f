#pragma once

#include <cstddef>

#include "backends/gpu/driver.hpp"

struct cublasLtContext;

namespace anybf16::gpu {

/// cuBLASLt, on the device whose context is current.
class MatrixUnits {
 public:
  static constexpr std::size_t workspace_bytes = 32 << 20;

  /// Throws if the library cannot be loaded.
  explicit MatrixUnits(Handle workspace);

  void multiply(const MatrixProduct& product) const;

 private:
  cublasLtContext* library_ = nullptr;
  Handle workspace_;
};

}  // namespace anybf16::gpu
