#include "core/free_list.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/shapes.hpp"

namespace anybf16 {

constexpr std::size_t max_idle_blocks = 192;

FreeList::FreeList(std::function<void*(std::size_t)> acquire,
                   std::function<void(void*, std::size_t)> release, std::size_t max_idle_bytes)
    : acquire_(std::move(acquire)), release_(std::move(release)), max_idle_bytes_(max_idle_bytes) {
  idle_.reserve(max_idle_blocks + 1);  // Destructors call `give`, which must not throw.
}

std::size_t FreeList::capacity_for(std::size_t bytes) {
  constexpr std::size_t least = 256;
  return bytes <= least ? least : round_up(bytes, std::bit_floor(bytes) / 8);
}

void* FreeList::take(std::size_t capacity) {
  if (void* block = take_idle(capacity)) return block;
  if (void* block = acquire_(capacity)) return block;
  release_all();
  return acquire_(capacity);
}

/// The newest block is the likeliest to be in cache.
void* FreeList::take_idle(std::size_t capacity) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(idle_.rbegin(), idle_.rend(), capacity, &Idle::capacity);
  if (found == idle_.rend()) return nullptr;
  void* block = found->block;
  idle_bytes_ -= capacity;
  idle_.erase(std::next(found).base());
  return block;
}

void FreeList::give(void* block, std::size_t capacity) {
  const std::lock_guard lock(mutex_);
  idle_.push_back({block, capacity});
  idle_bytes_ += capacity;
  while (idle_.size() > max_idle_blocks || idle_bytes_ > max_idle_bytes_) release_oldest();
}

void FreeList::release_all() {
  const std::lock_guard lock(mutex_);
  while (!idle_.empty()) release_oldest();
}

void FreeList::release_oldest() {
  release_(idle_.front().block, idle_.front().capacity);
  idle_bytes_ -= idle_.front().capacity;
  idle_.erase(idle_.begin());
}

}  // namespace anybf16
