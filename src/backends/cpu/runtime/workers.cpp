// A decoding step has hundreds of loops of a few microseconds each, which is what a general task
// scheduler spends on one fork and join. Here those cost a few moves of one cache line.
#include "backends/cpu/runtime/workers.hpp"

#include <hwy/cache_control.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "base/os/threads.hpp"

namespace anybf16::cpu {
namespace {

/// Returns false if `done` has not come true in the time that waking a thread can take.
template <class Done>
bool spin_until(const Done& done) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point deadline;
  for (int round = 0;; ++round) {
    for (int i = 0; i < 256; ++i) {
      if (done()) return true;
      hwy::Pause();
    }
    if (round == 0) deadline = Clock::now() + std::chrono::microseconds(200);
    if (Clock::now() > deadline) return false;
    std::this_thread::yield();  // The thread that we wait for may need this core.
  }
}

/// One caller at a time hires a worker, offers it a task, and dismisses it.
class alignas(64) Worker {
 public:
  bool hire(const Task& task, int number) {
    if (hired_.exchange(true, std::memory_order_acquire)) return false;
    task_ = &task;
    number_ = number;
    const State before = state_.exchange(offered);
    if (before == asleep) state_.notify_one();
    // If the system has no thread to spare, the caller does the work.
    if (!started_) started_ = os::start_background_thread([this] { serve(); });
    return true;
  }

  /// Takes the offer back, or waits until the task is done.
  void dismiss() {
    if (State state = offered; !state_.compare_exchange_strong(state, idle)) {
      while (!spin_until([&] { return state_.load(std::memory_order_acquire) != running; })) {
        if (state = running; state_.compare_exchange_strong(state, awaited)) state_.wait(awaited);
      }
    }
    hired_.store(false, std::memory_order_release);
  }

 private:
  enum State : std::int32_t { idle, asleep, offered, running, awaited };

  [[noreturn]] void serve() {
    for (;;) {
      if (!spin_until([&] { return state_.load(std::memory_order_relaxed) == offered; })) {
        if (State state = idle; state_.compare_exchange_strong(state, asleep)) state_.wait(asleep);
      } else if (State state = offered; state_.compare_exchange_strong(state, running)) {
        (*task_)(number_);
        if (state_.exchange(idle) == awaited) state_.notify_one();
      }
    }
  }

  std::atomic<State> state_ = idle;
  const Task* task_ = nullptr;
  int number_ = 0;
  alignas(64) std::atomic<bool> hired_ = false;
  bool started_ = false;
};

/// Never destroyed, since the threads live as long as the process.
std::vector<Worker>& workers() {
  static std::vector<Worker>* all = [] {
    // A child process has none of the threads.
    os::on_fork({.in_child = [] {
      for (Worker& worker : workers()) std::construct_at(&worker);
    }});
    return new std::vector<Worker>(core_count() - 1);
  }();
  return *all;
}

void hire_from(Worker* next, Worker* end, int number, int helpers, const Task& task) {
  while (next != end && number <= helpers && !next->hire(task, number)) ++next;
  if (next == end || number > helpers) return task(0);
  hire_from(next + 1, end, number + 1, helpers, task);
  next->dismiss();
}

}  // namespace

void run_with_helpers(int helpers, const Task& task) {
  std::vector<Worker>& all = workers();
  hire_from(all.data(), all.data() + all.size(), 1, helpers, task);
}

}  // namespace anybf16::cpu
