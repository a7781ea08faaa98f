// One block of memory for the intermediate results of a run. A first run records when each result
// comes and goes, and later runs that allocate in the same way put each at a planned offset.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/host_memory.hpp"

namespace anybf16 {

/// Where each allocation of a run goes.
struct ArenaLayout {
  static constexpr std::int64_t outside = -1;

  struct Block {
    std::int64_t bytes;
    std::int64_t offset = outside;
    /// The block is in use from its own allocation until the one with this number.
    std::int64_t end = INT64_MAX;
  };

  std::vector<Block> blocks;
  std::int64_t bytes = 0;
};

/// The allocator of one run, on one thread.
class Arena {
 public:
  /// Smaller results come from malloc, which reuses them well enough.
  static constexpr std::int64_t least_bytes = 32 << 10;

  /// Records a run.
  Arena() = default;
  /// Follows `layout`. An allocation that departs from it gets memory of its own.
  explicit Arena(std::shared_ptr<const ArenaLayout> layout);

  bool is_recording() const { return layout_ == nullptr; }

  std::shared_ptr<Buffer> allocate(std::int64_t bytes);

  /// For the run that was recorded. Results that still live stay outside the arena.
  ArenaLayout lay_out();

 private:
  struct Live {
    std::weak_ptr<Buffer> buffer;
    std::size_t block;
  };

  std::shared_ptr<Buffer> record(std::int64_t bytes);
  void record_ends();
  bool is_free(const ArenaLayout::Block& block);

  std::shared_ptr<const ArenaLayout> layout_;
  std::shared_ptr<HostBuffer> memory_;
  std::size_t next_ = 0;
  std::vector<ArenaLayout::Block> recorded_;
  std::vector<Live> live_;
};

}  // namespace anybf16
