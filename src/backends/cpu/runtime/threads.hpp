// Parallel loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace anybf16::cpu {

/// Less work than this stays on the calling thread.
inline constexpr double least_parallel_cycles = 8'000;

/// How many threads are worth waking for work that takes one thread about `cycles`.
int threads_for(double cycles);

using RangeBody = std::function<void(std::int64_t begin, std::int64_t end)>;

void run_in_parallel(std::int64_t count, double cycles, const RangeBody& body);

/// Calls `body(begin, end)` on ranges that cover [0, count). The body launches nothing itself.
template <class Body>
void parallel_for(std::int64_t count, double total_cycles, const Body& body) {
  if (count <= 1 || total_cycles < least_parallel_cycles) return body(std::int64_t{0}, count);
  run_in_parallel(count, total_cycles, std::cref(body));
}

}  // namespace anybf16::cpu
