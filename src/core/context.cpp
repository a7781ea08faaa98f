#include "core/context.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <thread>
#include <utility>

#include "anybf16/device.hpp"
#include "core/check.hpp"
#include "core/shapes.hpp"

namespace anybf16 {
namespace {

thread_local Context context;

int count_cores() {
  cpu_set_t allowed;
  const int cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                        ? CPU_COUNT(&allowed)
                        : static_cast<int>(std::thread::hardware_concurrency());
  // A container may have the time of fewer cores than it can see.
  std::int64_t quota = 0;
  std::int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  return std::max<int>(1,
                       period > 0 ? std::min<std::int64_t>(cores, ceil_div(quota, period)) : cores);
}

std::atomic<int> default_threads = 0;

}  // namespace

int core_count() {
  static const int cores = count_cores();
  return cores;
}

const Context& current_context() { return context; }

ContextScope::ContextScope(const Context& next) : previous_(std::exchange(context, next)) {}

ContextScope::~ContextScope() { context = previous_; }

void set_num_threads(int threads) {
  require(threads >= 1, "the number of threads must be at least 1, not {}", threads);
  default_threads = threads;
}

int get_num_threads() {
  const int threads = default_threads;
  return threads > 0 ? threads : core_count();
}

int thread_limit() {
  return std::min(context.threads > 0 ? context.threads : get_num_threads(), core_count());
}

}  // namespace anybf16
