#include "anybf16/interrupt.hpp"

#include <ctime>
#include <utility>

namespace anybf16 {
namespace {

thread_local Interruptible* current = nullptr;

}  // namespace

Interruptible::Interruptible(std::function<bool()> should_stop)
    : should_stop_(std::move(should_stop)), previous_(std::exchange(current, this)) {}

Interruptible::~Interruptible() { current = previous_; }

void Interruptible::poll() {
  Interruptible* scope = current;
  if (scope == nullptr) return;
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  const std::int64_t now = time.tv_sec * 1'000'000'000 + time.tv_nsec;
  if (now < scope->due_) return;
  constexpr std::int64_t interval = 100'000'000;
  if (std::exchange(scope->due_, now + interval) != 0 && scope->should_stop_()) throw Interrupted();
}

}  // namespace anybf16
