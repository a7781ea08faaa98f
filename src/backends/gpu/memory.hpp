#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <unordered_map>

#include "backends/gpu/driver.hpp"
#include "core/backend.hpp"
#include "core/free_list.hpp"

namespace anybf16::gpu {

/// What a kernel may write to the first word of its `fault` argument.
enum Fault : std::int64_t { no_fault, bad_index, division_by_zero };

/// One device's buffers. Work runs in order, so a buffer is reused as soon as it is freed.
class Memory final : public DeviceMemory {
 public:
  Memory(Driver& driver, const Backend& owner);

  std::shared_ptr<Buffer> allocate(std::int64_t bytes) const override;
  Tensor upload(const Tensor& x) const override;
  void overwrite(const Tensor& x, const Tensor& to) const override;
  Tensor download(const Tensor& x) const override;
  void finish() const override;
  std::unique_ptr<Replay> record(const std::function<void()>& work) const override;

  Driver& driver() const { return driver_; }
  const Backend& owner() const { return owner_; }

  /// Like `allocate`, but never one of a recording's.
  std::shared_ptr<Buffer> new_buffer(std::int64_t bytes) const;

  /// A new row-major tensor.
  Tensor empty(DType dtype, const Dims& shape) const;

  /// `x` on this device, for reading only. Small tensors, such as scalars and layouts, are
  /// remembered, since an upload takes longer than a launch.
  Tensor resident(const Tensor& x) const;

  /// This thread's `fault` argument. `finish` reads it only if a kernel `may_fault`.
  Tensor fault_record(bool may_fault) const;

  /// Returns this thread's, if it has one, and leaves it none.
  Tensor take_fault_record() const;

  /// Waits for the device. Throws the fault in the optional `record`, if it has one.
  void wait_for(const Tensor& record) const;

  /// Tells `finish` that this thread has work to wait for.
  void note_launch() const;

  static Handle handle_of(const Tensor& x);

 private:
  std::shared_ptr<Buffer> copy_of(std::string_view bytes) const;
  void read(const Tensor& x, std::int64_t offset, const Tensor& to) const;

  Driver& driver_;
  const Backend& owner_;
  std::size_t max_bytes_;
  mutable FreeList blocks_;
  mutable std::mutex mutex_;
  mutable std::unordered_map<std::string, std::shared_ptr<Buffer>> small_constants_;
};

/// Whether this is a child of the process that opened the devices, and so has none of their
/// threads.
bool has_forked();

/// Throws if it is.
void require_no_fork();

/// Runs `work`, and names the device in any error.
template <class Work>
decltype(auto) on_device(const Backend& backend, const Work& work) {
  return with_context(
      [&] {
        return fmt::format("device {} ({})", backend.device().name, backend.device().hardware);
      },
      [&]() -> decltype(auto) {
        require_no_fork();
        return work();
      });
}

}  // namespace anybf16::gpu
