// A back end on any driver: one set of kernel sources, compiled for the types at hand.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/driver.hpp"
#include "backends/gpu/kernel_cache.hpp"
#include "backends/gpu/memory.hpp"
#include "core/backend.hpp"

namespace anybf16::gpu {

class Gpu final : public Backend {
 public:
  /// Tests the native instructions that the driver offers, and uses those that pass.
  explicit Gpu(std::unique_ptr<Driver> driver);

  /// That of the current context, which must be a Gpu.
  static const Gpu& current() { return static_cast<const Gpu&>(*current_context().backend); }

  Driver& driver() const { return *driver_; }
  const Memory& buffers() const { return memory_; }
  /// The table of a unary function of bf16. `make` is called the first time.
  Tensor table(Op op, const std::function<Tensor()>& make) const;

  bool is_cpu() const { return lanes_ > 1; }
  int lanes() const { return lanes_; }

 private:
  friend class Launch;

  void choose_native_instructions();
  void write_definitions();
  bool instructions_are_exact() const;

  std::unique_ptr<Driver> driver_;
  int lanes_;
  Memory memory_;
  mutable KernelCache kernels_;
  mutable std::mutex tables_mutex_;
  mutable std::map<Op, Tensor> tables_;
  std::string definitions_;  // What all kernels are told about the device.
};

/// One launch of a kernel, put together a step at a time.
class Launch {
 public:
  /// `name` is a kernel in kernels/`file`.cl.
  Launch(std::string_view file, std::string name, int group_size = 128,
         const Gpu& gpu = Gpu::current());

  // Macros. A change to these compiles the kernel anew.

  template <class Value>
  Launch& define(std::string_view macro, const Value& value) {
    fmt::format_to(std::back_inserter(definitions_), "#define {} {}\n", macro, value);
    return *this;
  }

  /// Defines ACC and WIDE, for sums of `dtype`. Throws if that is f64 and the device lacks it.
  Launch& accumulate(DType dtype);

  /// Defines COMBINE, the function `op` of two ACC.
  Launch& combine_by(Op op) { return define("COMBINE", fmt::format("ON_ACC({})", name_of(op))); }

  /// Source that goes in front of the file.
  Launch& prepend(std::string code);

  // Arguments, in order.

  /// A TENSOR. If it is no tensor, its start is ABSENT.
  Launch& tensor(const Tensor& x);
  /// A bare pointer to the start of the buffer.
  Launch& buffer(const Tensor& x);
  /// A WORDS.
  Launch& words(std::span<const std::int64_t> values);
  Launch& fault(bool may_fault);
  Launch& numbers(std::initializer_list<std::int64_t> values);

  void run_groups(std::int64_t groups);
  void run_items(std::int64_t items);

 private:
  const Gpu& gpu_;
  std::string_view file_;
  std::string name_;
  int group_size_;
  std::string definitions_;
  std::string code_;
  std::vector<Tensor> tensors_;
  std::vector<std::uint64_t> arguments_;
};

// Each file adds its rows to the kernel selector.
void add_elementwise_kernels(Backend& backend);
void add_indexing_kernels(Backend& backend);
void add_language_model_kernels(Backend& backend);
void add_product_kernels(Backend& backend);
void add_reduce_kernels(Backend& backend);
void add_window_kernels(Backend& backend);

/// Whether the driver's matrix units get a product of small integers right.
bool matrix_units_work(const Gpu& gpu);

}  // namespace anybf16::gpu
