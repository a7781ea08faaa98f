#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {

/// One run of a kernel, put together a step at a time.
///
/// A watchdog resets a GPU whose launch takes more than a second or two. So long work becomes
/// several launches, by an estimate of its cost. The unit is one item's access to global memory, or
/// 32 FMAs.
class Launch {
 public:
  /// `name` is a kernel in kernels/`file`.cl. `group_size` is a power of two, which is halved
  /// until the device can run the kernel.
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

  /// Source that goes in front of the file. It must outlive the launch.
  Launch& prepend(std::string_view code);

  /// The size that fits, which is the macro GROUP. This compiles the kernel, so all macros must be
  /// defined by now.
  int group_size();

  // Arguments, in order, after `first_group`.

  /// A TENSOR. If it is no tensor, its start is ABSENT.
  Launch& tensor(const Tensor& x);
  /// A bare pointer to the start of the buffer.
  Launch& buffer(const Tensor& x);
  /// A WORDS.
  Launch& words(std::span<const std::int64_t> values);
  Launch& fault(bool may_fault);
  Launch& numbers(std::initializer_list<std::int64_t> values);

  /// In a replay, lets the kernel start while earlier ones still run, which hides the time that it
  /// takes to start and to fetch its first weights. It must call await_previous_kernel(). Before
  /// that it may write nothing, and read only what the host has written, and `read_early`.
  Launch& overlap(const Tensor& read_early = {});

  // `cost` is that of one item.

  void run_groups(std::int64_t groups, std::int64_t cost);
  void run_items(std::int64_t items, std::int64_t cost);

  /// For items that each take `turns` turns in order, at `cost` a turn. The kernel's last two
  /// arguments are the turn to start at and the one to stop before.
  void run_turns(std::int64_t items, std::int64_t turns, std::int64_t cost);

  /// How many turns of this cost an item may take in one launch.
  std::int64_t max_turns(std::int64_t cost) const;

 private:
  const Gpu& gpu_;
  std::string_view file_;
  std::string name_;
  int group_size_;
  Handle kernel_ = nullptr;
  std::string definitions_;
  std::string_view code_;
  bool overlaps_ = false;
  std::vector<Tensor> tensors_;
  std::vector<std::uint64_t> arguments_{0};
};

}  // namespace anybf16::gpu
