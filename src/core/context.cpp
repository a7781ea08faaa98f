#include "core/context.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

#include "anybf16/device.hpp"
#include "base/check.hpp"
#include "base/os/limits.hpp"

namespace anybf16 {
namespace {

thread_local Context context;

std::atomic<int> default_threads = 0;

}  // namespace

int core_count() {
  static const int cores = os::usable_cores();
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
