// The device interface and the kernel selector.
#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "anybf16/device.hpp"
#include "base/check.hpp"
#include "base/float_environment.hpp"
#include "core/context.hpp"
#include "core/optional_primitives.hpp"

namespace anybf16 {

/// One way in which a back end runs a primitive. Every kernel of a primitive gives the same bits,
/// except those on matrix units, which accept nothing in a reproducible context.
template <class Primitive>
struct Kernel {
  std::string_view name;
  /// Why it is chosen over those of lower priority, for `anybf16 run --explain`.
  std::string_view reason;
  void (*run)(const Primitive&);
  int priority = 0;
  /// The types and layouts that it takes. Null for all.
  bool (*accepts)(const Primitive&) = nullptr;
  /// The aspect that the device must have. Null for none.
  bool Aspects::* needs = nullptr;
};

/// Launches that were recorded once, with the memory that they use.
class Replay {
 public:
  virtual ~Replay() = default;

  /// Runs them again, and waits. If it throws, it must not be used again.
  virtual void run() const = 0;
};

/// The memory of a device that has its own. Work on a device runs in the order of its launches, and
/// may still be running when they return.
class DeviceMemory {
 public:
  virtual ~DeviceMemory() = default;

  virtual std::shared_ptr<Buffer> allocate(std::int64_t bytes) const = 0;

  /// From main memory to the device.
  virtual Tensor upload(const Tensor& x) const = 0;

  /// Copies `x` from main memory over the whole of a buffer's tensor `to`. Both are contiguous.
  virtual void overwrite(const Tensor& x, const Tensor& to) const = 0;

  /// From the device to main memory, after `finish`.
  virtual Tensor download(const Tensor& x) const = 0;

  /// Waits for this thread's work. Throws if it met a fault, such as an index out of range.
  virtual void finish() const = 0;

  /// Does `work`, and waits. A replay reads and writes the same buffers, and takes all that came
  /// from main memory as constant. Null if there can be none, as when `work` reads a result back.
  virtual std::unique_ptr<Replay> record(const std::function<void()>& work) const = 0;
};

/// A device and its kernels. Those take inputs in main memory too, but write only to the device's.
class Backend {
 public:
  explicit Backend(Device device, const DeviceMemory* memory = nullptr)
      : device_(std::move(device)), memory_(memory) {}

  /// Null if the device works in main memory.
  const DeviceMemory* memory() const { return memory_; }

  const Device& device() const { return device_; }

  template <class Primitive>
  void add(const Kernel<Primitive>& kernel) {
    if (kernel.needs != nullptr && !(device_.aspects.*kernel.needs)) return;
    auto& rows = std::get<Rows<Primitive>>(rows_);
    const auto lower = [&](const auto& row) { return row.priority < kernel.priority; };
    rows.insert(std::ranges::find_if(rows, lower), kernel);
  }

  template <class Primitive>
  bool has_kernel() const {
    return !std::get<Rows<Primitive>>(rows_).empty();
  }

  /// Runs the kernel of highest priority that accepts `work`. Returns false if none does.
  template <class Primitive>
  bool try_launch(const Primitive& work) const {
    for (const Kernel<Primitive>& kernel : std::get<Rows<Primitive>>(rows_)) {
      if (kernel.accepts != nullptr && !kernel.accepts(work)) continue;
      if (auto* log = current_context().log) log->push_back({kernel.name, kernel.reason});
      const DefaultFloatEnvironment environment;
      kernel.run(work);
      return true;
    }
    return false;
  }

  template <class Primitive>
  void launch(const Primitive& work) const {
    require(try_launch(work), "device {} has no kernel for these types", device_.name);
  }

 protected:
  Device device_;

 private:
  template <class Primitive>
  using Rows = std::vector<Kernel<Primitive>>;
  template <class... Primitives>
  using Table = std::tuple<Rows<Primitives>...>;

  const DeviceMemory* memory_;
  Table<primitive::Elementwise, primitive::Copy, primitive::Gather, primitive::Scatter,
        primitive::Reduce, primitive::Scan, primitive::TopK, primitive::Softmax, primitive::Norm,
        primitive::Matmul, primitive::PackWeights, primitive::Conv, primitive::Pool,
        primitive::QuantizedMatmul, primitive::DeltaRule, primitive::Attention, primitive::Rotate,
        primitive::FindMaxima, primitive::SpelledAttention, primitive::SpelledRotate,
        primitive::ColumnSoftmax, primitive::ReduceTransposed, primitive::GatherColumns,
        primitive::Quantize, primitive::MixRows, primitive::IntegerMatmul,
        primitive::CachedAttention, primitive::PagedAttention,
        primitive::Fused<primitive::QuantizedMatmul>, primitive::Fused<primitive::Matmul>,
        primitive::Fused<primitive::Conv>, primitive::Fused<primitive::Norm>>
      rows_;
};

}  // namespace anybf16
