// Launches that are recorded once and then run as a whole, which CUDA calls a graph.
#pragma once

#include <map>
#include <memory>
#include <vector>

#include "backends/gpu/memory.hpp"

namespace anybf16::gpu {

class Recording final : public Replay {
 public:
  /// See DeviceMemory::record.
  static std::unique_ptr<Replay> of(const Memory& memory, const std::function<void()>& work);

  /// The one that this thread is making, or null.
  static Recording* current();

  /// Gives up on the current one, if there is one, since the thread does what no replay could.
  static void abandon();

  explicit Recording(const Memory& memory) : memory_(memory) {}
  ~Recording() override;
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// A buffer for a result. It stays with the recording, which alone reuses it.
  std::shared_ptr<Buffer> allocate(std::int64_t bytes);

  bool has_allocated(const Tensor& x) const;

  /// `tensors` are those among the arguments.
  void add(KernelCall call, std::span<const Tensor> tensors);

  void run() const override;

 private:
  struct Own {
    std::shared_ptr<Buffer> buffer;
    std::size_t capacity;
  };

  const Memory& memory_;
  mutable std::vector<KernelCall> calls_;
  Handle graph_ = nullptr;
  std::vector<Own> results_;
  std::map<const Buffer*, Tensor> others_;
  Tensor fault_;
};

}  // namespace anybf16::gpu
