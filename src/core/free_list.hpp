#pragma once

#include <cstddef>
#include <functional>
#include <mutex>
#include <vector>

namespace anybf16 {

/// Keeps the most recently freed blocks of some kind of memory for reuse.
class FreeList {
 public:
  static constexpr std::size_t usual_idle_bytes = 512 << 20;

  /// `acquire` returns null if there is no room.
  FreeList(std::function<void*(std::size_t)> acquire,
           std::function<void(void*, std::size_t)> release,
           std::size_t max_idle_bytes = usual_idle_bytes);

  /// Eight sizes to each doubling, so that a block still fits when a shape changes a little.
  static std::size_t capacity_for(std::size_t bytes);

  /// Null if there is no room, even without the idle blocks.
  void* take(std::size_t capacity);

  void give(void* block, std::size_t capacity);

  void release_all();

  std::mutex& mutex() { return mutex_; }

 private:
  struct Idle {
    void* block;
    std::size_t capacity;
  };

  void* take_idle(std::size_t capacity);
  void release_oldest();

  std::function<void*(std::size_t)> acquire_;
  std::function<void(void*, std::size_t)> release_;
  std::size_t max_idle_bytes_;
  std::mutex mutex_;
  std::vector<Idle> idle_;
  std::size_t idle_bytes_ = 0;
};

}  // namespace anybf16
