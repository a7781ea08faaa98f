// All that the kernels need of OpenCL or CUDA, for one device. Any thread may call a driver. Its
// errors name the call that failed and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "anybf16/device.hpp"

namespace anybf16::gpu {

/// A buffer, a module or a kernel, as the driver knows it.
using Handle = void*;

/// The defaults hold for every CUDA device.
struct Limits {
  int group_size = 1024;
  std::size_t buffer_bytes = SIZE_MAX;
  std::size_t memory_bytes = 0;  ///< Zero if it is not known.
  int compute_units = 1;
  /// Whether the system may reset the device if a launch takes more than a second or two.
  bool has_watchdog = true;
};

struct DriverInfo {
  /// With the native instructions that the device offers, before any self-test.
  Device device;
  /// The driver and its version, for people.
  std::string driver;
  /// The kernel file that adapts the others to this driver's language.
  std::string_view dialect;
  /// Changes whenever the same source might compile to another binary.
  std::string compiler;
  bool divides_exactly = false;
  /// Whether fma is libclc's software version, which needs mending.
  bool has_software_fma = false;
  /// Floats in a vector if the device is a CPU, whose kernels are sized differently. Else 1.
  int lanes = 1;
  Limits limits = {};
};

/// Row-major `out` = `a` @ `b`, with sums in f32. Strides count elements, and one of those of `b`
/// is 1.
struct MatrixProduct {
  struct Operand {
    Handle buffer;
    std::int64_t offset;  ///< In bytes.
    std::int64_t batch_stride;
  };
  Operand a, b, out;
  std::int64_t batch, m, n, k;
  std::int64_t a_stride, k_stride, n_stride;
  DType operand_type;  ///< bf16 or f16.
  DType out_type;      ///< f32, or that of the operands.
};

/// One launch, as Driver::launch takes it.
struct KernelCall {
  Handle kernel;
  std::int64_t groups;
  int group_size;
  std::vector<std::uint64_t> arguments;
  bool overlaps;  ///< Whether it may start before the call before it has ended.
};

class Driver {
 public:
  virtual ~Driver() = default;

  virtual DriverInfo info() const = 0;

  /// Null if the device is out of memory. A buffer that is returned has its memory.
  virtual Handle allocate(std::size_t bytes) = 0;
  virtual void release(Handle buffer) noexcept = 0;

  /// Comes after all earlier work. `from` is not needed once it returns.
  virtual void write(Handle buffer, std::span<const std::byte> from) = 0;

  // These two wait for all earlier work.
  virtual void read(Handle buffer, std::size_t offset, std::span<std::byte> to) = 0;
  virtual void wait() = 0;

  /// Hands the queued work to the device, and does not wait.
  virtual void flush() = 0;

  /// From source to a binary that `load` takes.
  virtual std::string compile(const std::string& source) = 0;
  virtual Handle load(const std::string& binary) = 0;
  virtual Handle find_kernel(Handle module, const std::string& name) = 0;

  /// Whether a group of this size has room for the kernel's registers and local memory. CUDA's
  /// compiler sees to that.
  virtual bool fits(Handle /*kernel*/, int /*group_size*/) { return true; }

  /// Each argument is a buffer's handle or a 64-bit integer.
  virtual void launch(Handle kernel, std::int64_t groups, int group_size,
                      std::span<std::uint64_t> arguments) = 0;

  /// Something that `launch_graph` starts as a whole, or null if the driver has no such thing.
  virtual Handle make_graph(std::span<KernelCall> /*calls*/) { return nullptr; }
  virtual void launch_graph(Handle /*graph*/) {}
  virtual void release_graph(Handle /*graph*/) noexcept {}

  /// Only for a device that offers matrix units for the operands' type. If it throws, nothing was
  /// queued.
  virtual void multiply(const MatrixProduct& /*product*/) {}
};

}  // namespace anybf16::gpu
