#pragma once

#include <cstddef>
#include <cstdint>

#include "anybf16/tensor.hpp"

namespace anybf16 {

/// Uninitialised main memory. Large blocks are recycled: fresh pages from the system cost more
/// than most kernels that would fill them.
class HostBuffer final : public Buffer {
 public:
  /// Throws if the machine cannot hold `bytes`.
  explicit HostBuffer(std::int64_t bytes);
  ~HostBuffer() override;

 private:
  void* block_ = nullptr;
  std::size_t capacity_ = 0;
  /// Enough for scalars and shapes, which are most of the tensors in an exported graph.
  alignas(std::max_align_t) std::byte small_[64];
};

/// Gives the blocks that wait for reuse back to the system.
void release_idle_memory();

}  // namespace anybf16
