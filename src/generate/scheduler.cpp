#include "anybf16/scheduler.hpp"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <limits>
#include <mutex>
#include <ranges>
#include <thread>
#include <utility>

#include "anybf16/interrupt.hpp"
#include "base/check.hpp"
#include "generate/batcher.hpp"

namespace anybf16 {

namespace generate {
namespace {

constexpr std::int64_t no_limit = std::numeric_limits<std::int64_t>::max();

/// With a context length whose caches fit `cache_memory`.
Model model_within_memory(const InferenceSession& session, const SchedulerOptions& options) {
  require(options.max_texts >= 1, "max_texts must be at least 1, not {}", options.max_texts);
  require(options.kept_texts >= 0, "kept_texts must be at least 0, not {}", options.kept_texts);
  Model model(session, options.model);
  if (!options.cache_memory) return model;
  require(model.bytes_for(1) <= *options.cache_memory,
          "the caches of one text need at least {} bytes, and may have only {}", model.bytes_for(1),
          *options.cache_memory);
  constexpr std::int64_t longest = std::int64_t{1} << 30;
  const auto lengths =
      std::views::iota(1, static_cast<int>(std::min(model.context_length(), longest)) + 1);
  const auto too_long = std::ranges::partition_point(
      lengths, [&](int length) { return model.bytes_for(length) <= *options.cache_memory; });
  return {session, {too_long - lengths.begin(), options.model.head_size}};
}

}  // namespace

/// Lets threads take turns at a Batcher.
class SharedBatcher {
 public:
  SharedBatcher(const InferenceSession& session, const SchedulerOptions& options)
      : model_(model_within_memory(session, options)),
        batcher_(model_, options, options.cache_memory.value_or(get_memory_limit() / 4)) {}

  const Model& model() const { return model_; }

  void add(std::shared_ptr<Job> job) {
    const std::scoped_lock lock(mutex_);
    arrived_.push_back(std::move(job));
  }

  SchedulerCounts counts() const {
    const std::scoped_lock lock(mutex_);
    return counts_;
  }

  /// Calls `work(batcher)`. If another thread has the turn, waits for its end and returns false.
  template <class Work>
  bool try_turn(const Work& work) {
    std::unique_lock lock(mutex_);
    if (holder_ != std::thread::id()) {
      wait_for_turn_to_end(lock);
      return false;
    }
    holder_ = std::this_thread::get_id();
    std::vector<std::shared_ptr<Job>> arrived = std::exchange(arrived_, {});
    // A step may call or destroy a constraint, which may need a lock of its own.
    lock.unlock();
    try {
      for (std::shared_ptr<Job>& job : arrived) batcher_.add(std::move(job));
      work(batcher_);
    } catch (...) {
      end_turn();
      throw;
    }
    end_turn();
    return true;
  }

 private:
  void wait_for_turn_to_end(std::unique_lock<std::mutex>& lock) {
    require(holder_ != std::this_thread::get_id(),
            "the model is in the middle of a step on this thread");
    constexpr std::chrono::milliseconds between_polls{50};
    const std::int64_t turn = turns_;
    while (!turn_ended_.wait_for(lock, between_polls, [&] { return turns_ != turn; })) {
      lock.unlock();
      Interruptible::poll();
      lock.lock();
    }
  }

  void end_turn() {
    const std::scoped_lock lock(mutex_);
    counts_ = batcher_.counts();
    holder_ = {};
    ++turns_;
    turn_ended_.notify_all();
  }

  const Model model_;
  Batcher batcher_;

  mutable std::mutex mutex_;  // For the rest.
  std::condition_variable turn_ended_;
  std::thread::id holder_;
  std::int64_t turns_ = 0;
  std::vector<std::shared_ptr<Job>> arrived_;
  SchedulerCounts counts_;
};

}  // namespace generate

Generation::Generation(std::shared_ptr<generate::SharedBatcher> batcher,
                       std::shared_ptr<generate::Job> job)
    : batcher_(std::move(batcher)), job_(std::move(job)) {}

Generation& Generation::operator=(Generation other) noexcept {
  std::swap(batcher_, other.batcher_);
  std::swap(job_, other.job_);
  return *this;
}

Generation::~Generation() {
  if (job_) cancel();
}

std::optional<Choice> Generation::next() {
  while (!is_ready()) {
    Interruptible::poll();
    batcher_->try_turn([&](generate::Batcher& batcher) { return is_ready() || batcher.step(); });
  }
  return job_->outbox.take();
}

bool Generation::is_ready() const { return job_->outbox.is_ready(); }

std::optional<Finish> Generation::finish() const { return job_->outbox.finish(); }

void Generation::cancel() { job_->outbox.close(Finish::cancelled); }

Scheduler::Scheduler(const InferenceSession& session, const SchedulerOptions& options)
    : batcher_(std::make_shared<generate::SharedBatcher>(session, options)) {}

Generation Scheduler::start(Request request) {
  auto job = std::make_shared<generate::Job>(std::move(request), batcher_->model());
  batcher_->add(job);
  return {batcher_, std::move(job)};
}

bool Scheduler::step() {
  bool had_work = true;
  batcher_->try_turn([&](generate::Batcher& batcher) { had_work = batcher.step(); });
  return had_work;
}

void Scheduler::make_draft() {
  while (!batcher_->try_turn([](generate::Batcher& batcher) { batcher.make_draft(); })) {
  }
}

std::optional<std::int64_t> Scheduler::context_length() const {
  const std::int64_t length = batcher_->model().context_length();
  return length < generate::no_limit ? std::optional(length) : std::nullopt;
}

SchedulerCounts Scheduler::counts() const { return batcher_->counts(); }

}  // namespace anybf16
