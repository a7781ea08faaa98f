#pragma once

#include <cstddef>
#include <cstdint>

#include "anybf16/tensor.hpp"

namespace anybf16 {

/// Uninitialised main memory. Large blocks are recycled: fresh pages from the system cost more
/// than most kernels that would fill them.
class HostBuffer final : public Buffer {
 public:
  /// Throws if `bytes` more would pass the memory limit.
  explicit HostBuffer(std::int64_t bytes);
  ~HostBuffer() override;

 private:
  void* block_ = nullptr;
  std::size_t capacity_ = 0;
  std::int64_t counted_ = 0;  // Against the limit.
  /// Enough for scalars and shapes, which are most of the tensors in an exported graph.
  alignas(std::max_align_t) std::byte small_[64];
};

/// Throws if `bytes` more would pass the memory limit. For memory that is not a tensor's.
void require_memory(std::int64_t bytes);

/// Gives the blocks that wait for reuse back to the system.
void release_idle_memory();

}  // namespace anybf16
