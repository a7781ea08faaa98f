#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "base/check.hpp"

namespace anybf16::generate {

/// An interrupt's handler runs on the thread that it interrupts, which may hold the lock.
class CheckedMutex {
 public:
  void lock() {
    require(holder_ != std::this_thread::get_id(),
            "the decoder is in the middle of a step on this thread");
    mutex_.lock();
    holder_ = std::this_thread::get_id();
  }

  void unlock() {
    holder_ = std::thread::id();
    mutex_.unlock();
  }

 private:
  std::mutex mutex_;
  std::atomic<std::thread::id> holder_;
};

}  // namespace anybf16::generate
