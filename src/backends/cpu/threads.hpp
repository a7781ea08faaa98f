// Parallel loops, and the scratch memory of their bodies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

#include "core/host_memory.hpp"

namespace anybf16::cpu {

/// How many threads are worth waking for work that takes one thread about `cycles`.
int threads_for(double cycles);

using RangeBody = std::function<void(std::int64_t begin, std::int64_t end)>;

void run_in_parallel(std::int64_t count, int threads, const RangeBody& body);

/// Calls `body(begin, end)` on ranges that cover [0, count). The body launches nothing itself.
template <class Body>
void parallel_for(std::int64_t count, double total_cycles, const Body& body) {
  const int threads = count > 1 ? threads_for(total_cycles) : 1;
  if (threads == 1) return body(std::int64_t{0}, count);
  run_in_parallel(count, threads, std::cref(body));
}

/// Uninitialised regions, each aligned to a cache line. They reuse this thread's own block, which
/// stays in its cache, so a thread has only one Scratch at a time.
class Scratch {
 public:
  /// One region for each size in bytes.
  Scratch(std::initializer_list<std::int64_t> sizes);

  template <class T = std::byte>
  T* region(int index) const {
    return reinterpret_cast<T*>(regions_[index]);
  }

 private:
  std::byte* regions_[6];
  std::optional<HostBuffer> oversized_;
};

}  // namespace anybf16::cpu
