#include "backends/cpu/threads.hpp"

#include <tbb/blocked_range.h>
#include <tbb/info.h>
#include <tbb/parallel_for.h>
#include <tbb/task_arena.h>

#include <algorithm>
#include <memory>
#include <vector>

#include "core/context.hpp"
#include "core/float_environment.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

/// An arena holds nothing until its first use. All of them share TBB's one set of workers.
tbb::task_arena& arena_of(int threads) {
  static auto& arenas = *[] {
    auto* list = new std::vector<tbb::task_arena>;
    const int cores = std::max(thread_limit(), tbb::info::default_concurrency());
    list->reserve(cores);
    for (int count = 1; count <= cores; ++count) list->emplace_back(count);
    return list;
  }();
  return arenas[threads - 1];
}

}  // namespace

int threads_for(double cycles) {
  constexpr double least_cycles_per_thread = 15'000;
  if (cycles < 2 * least_cycles_per_thread) return 1;
  return static_cast<int>(std::min<double>(thread_limit(), cycles / least_cycles_per_thread));
}

void run_in_parallel(std::int64_t count, int threads, const RangeBody& body) {
  if (auto* log = current_context().log; log != nullptr && !log->empty()) {
    log->back().threads = static_cast<int>(std::min<std::int64_t>(threads, count));
  }
  // Several pieces a thread, so that a late or slow thread holds nobody up for long.
  const std::int64_t pieces = std::min<std::int64_t>(count, threads * 8);
  // One arena for each limit, not for each `threads`: workers are slow to change arenas.
  arena_of(thread_limit()).execute([&] {
    tbb::parallel_for(
        tbb::blocked_range<std::int64_t>(0, pieces),
        [&](const tbb::blocked_range<std::int64_t>& range) {
          const DefaultFloatEnvironment environment;
          body(count * range.begin() / pieces, count * range.end() / pieces);
        },
        tbb::simple_partitioner());
  });
}

Scratch::Scratch(std::initializer_list<std::int64_t> sizes) {
  constexpr std::int64_t kept_bytes = 4 << 20;
  constexpr std::int64_t cache_line = 64;
  std::int64_t total = 0;
  for (const std::int64_t size : sizes) total += round_up(size, cache_line);

  thread_local const HostBuffer kept(kept_bytes);
  std::byte* next = total <= kept_bytes ? kept.host() : oversized_.emplace(total).host();
  std::byte** region = regions_;
  for (const std::int64_t size : sizes) {
    *region++ = next;
    next += round_up(size, cache_line);
  }
}

}  // namespace anybf16::cpu
