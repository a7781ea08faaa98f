#include "backends/cpu/runtime/threads.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <exception>

#include "anybf16/interrupt.hpp"
#include "backends/cpu/runtime/workers.hpp"
#include "base/float_environment.hpp"
#include "core/context.hpp"

namespace anybf16::cpu {
namespace {

/// The pieces of one loop. Each thread starts on a share of its own, the same in every loop, whose
/// data its cache is likeliest to hold. Then it helps with the others.
class Pieces {
 public:
  Pieces(std::int64_t count, std::int64_t pieces, int threads, const RangeBody& body)
      : count_(count), pieces_(pieces), share_count_(std::min(threads, max_shares)), body_(body) {
    for (int i = 0; i < share_count_; ++i) shares_[i].next = start_of(i);
  }

  void work(int thread) noexcept {
    const DefaultFloatEnvironment environment;
    try {
      for (int i = 0; i < share_count_; ++i) work_on((thread + i) % share_count_, thread == 0);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  static constexpr int max_shares = 64;

  std::int64_t start_of(int share) const { return pieces_ * share / share_count_; }
  std::int64_t boundary(std::int64_t piece) const {
    return piece * (count_ / pieces_) + piece * (count_ % pieces_) / pieces_;
  }

  void work_on(int share, bool polls) {
    const std::atomic_ref next(shares_[share].next);
    const std::int64_t end = start_of(share + 1);
    while (!failed_.load(std::memory_order_relaxed)) {
      const std::int64_t piece = next.fetch_add(1, std::memory_order_relaxed);
      if (piece >= end) return;
      body_(boundary(piece), boundary(piece + 1));
      if (polls) Interruptible::poll();
    }
  }

  const std::int64_t count_;
  const std::int64_t pieces_;
  const int share_count_;
  const RangeBody& body_;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;
  struct alignas(64) Share {
    std::int64_t next;
  };
  std::array<Share, max_shares> shares_;
};

}  // namespace

int threads_for(double cycles) {
  if (cycles < least_parallel_cycles) return 1;
  return static_cast<int>(std::min<double>(thread_limit(), 2 * cycles / least_parallel_cycles));
}

void run_in_parallel(std::int64_t count, double cycles, const RangeBody& body) {
  const auto threads = static_cast<int>(std::min<std::int64_t>(threads_for(cycles), count));
  if (auto* log = current_context().log; log != nullptr && !log->empty())
    log->back().threads = threads;
  // Several pieces a thread, so that a late or slow one holds nobody up for long. And none so long
  // that an interrupt has to wait.
  const double for_balance = threads > 1 ? std::clamp(cycles / threads / 8'000, 1.0, 8.0) : 1;
  const auto each = static_cast<std::int64_t>(std::clamp(cycles / threads / 1e8, for_balance, 1e6));
  Pieces pieces(count, std::min(count, threads * each), threads, body);
  const auto borrowed = threads > 1 ? current_context().run_with_helpers : nullptr;
  (borrowed != nullptr ? borrowed : run_with_helpers)(
      threads - 1, [&pieces](int thread) { pieces.work(thread); });
  pieces.rethrow();
}

}  // namespace anybf16::cpu
