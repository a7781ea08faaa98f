// The checks on each load and store of a kernel: bounds, alignment, races in shared memory and with
// earlier kernels, and the time that a thread takes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace stand_in {

/// The most that a kernel's __shared__ variables may take, on every architecture.
constexpr std::size_t max_shared_bytes = 48 << 10;

/// All the memory that a launch may touch.
struct Reach {
  std::span<std::byte> stacks;
  std::span<std::byte> shared;
  std::vector<std::span<std::byte>> buffers;
  /// If set, a thread may touch nothing that recent kernels touch until it has awaited them.
  bool overlaps;
};

/// `reach` must last as long as the launch.
void begin_launch(const Reach& reach);
/// No later kernel can overlap those that have run.
void forget_writes();
void begin_block();
/// A phase lasts from one barrier to the next.
void begin_phase();
void begin_thread(unsigned thread);

}  // namespace stand_in
