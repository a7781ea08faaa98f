// A back end on any driver: one set of kernel sources, compiled for the types at hand.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "backends/gpu/driver.hpp"
#include "backends/gpu/kernel_cache.hpp"
#include "backends/gpu/memory.hpp"
#include "core/backend.hpp"

namespace anybf16::gpu {

/// Where a TENSOR argument starts if there is no tensor.
constexpr std::int64_t absent_tensor = -1;

/// In bytes.
constexpr std::int64_t widest_load = 16;

/// A longer row of a softmax or a norm would keep one team of items busy for too long.
constexpr std::int64_t longest_team_row = 1 << 20;

class Gpu final : public Backend {
 public:
  /// Tests the native instructions that the driver offers, and uses those that pass.
  explicit Gpu(std::unique_ptr<Driver> driver);

  /// That of the current context, which must be a Gpu.
  static const Gpu& current() { return static_cast<const Gpu&>(*current_context().backend); }

  Driver& driver() const { return *driver_; }
  const DriverInfo& info() const { return info_; }
  /// The macros that tell all kernels about the device.
  const std::string& definitions() const { return kernels_.definitions(); }
  const Memory& buffers() const { return memory_; }
  /// The table of a unary function of bf16. `make` is called the first time.
  Tensor table(Op op, const std::function<Tensor()>& make) const;

  bool is_cpu() const { return info_.lanes > 1; }
  int lanes() const { return info_.lanes; }

 private:
  friend class Launch;

  void choose_native_instructions();
  void write_definitions();
  bool instructions_are_exact() const;

  std::unique_ptr<Driver> driver_;
  DriverInfo info_;
  Memory memory_;
  mutable KernelCache kernels_;
  mutable std::mutex tables_mutex_;
  mutable std::map<Op, Tensor> tables_;
  mutable std::atomic<std::int64_t> unflushed_cost_ = 0;
};

// Each file adds its rows to the kernel selector.
void add_attention_kernels(Backend& backend);
void add_elementwise_kernels(Backend& backend);
void add_indexing_kernels(Backend& backend);
void add_language_model_kernels(Backend& backend);
void add_long_row_kernels(Backend& backend);
void add_matrix_unit_kernels(Backend& backend);
void add_product_kernels(Backend& backend);
void add_reduce_kernels(Backend& backend);
void add_window_kernels(Backend& backend);

/// Whether the driver's matrix units get a product of small integers of `dtype` right.
bool matrix_units_work(const Gpu& gpu, DType dtype);

}  // namespace anybf16::gpu
