#include "core/host_memory.hpp"

#include <sanitizer/asan_interface.h>

#include <atomic>
#include <cstdlib>

#include "anybf16/device.hpp"
#include "base/check.hpp"
#include "base/os/limits.hpp"
#include "base/os/pages.hpp"
#include "base/os/threads.hpp"
#include "core/free_list.hpp"

namespace anybf16 {
namespace {

constexpr std::size_t cache_line = 64;
/// malloc reuses smaller blocks well enough.
constexpr std::size_t smallest_recycled = 32 << 10;

std::byte* align_up(void* address, std::size_t alignment) {
  return static_cast<std::byte*>(address) + -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

std::atomic<std::int64_t> chosen_limit = 0;
/// In recycled blocks that tensors hold. Smaller tensors are bounded by the number of nodes.
std::atomic<std::int64_t> bytes_in_use = 0;

/// Never destroyed, since tensors may outlive static objects.
FreeList& idle_blocks() {
  static FreeList& blocks = *[] {
    // A child process must not inherit the lock from a thread that it does not have.
    const auto unlock = [] { idle_blocks().mutex().unlock(); };
    os::on_fork(
        {.before = [] { idle_blocks().mutex().lock(); }, .in_parent = unlock, .in_child = unlock});
    return new FreeList(os::map_pages, os::unmap_pages);
  }();
  return blocks;
}

}  // namespace

HostBuffer::HostBuffer(std::int64_t bytes) {
  owned_ = true;
  const auto size = static_cast<std::size_t>(bytes);
  if (size <= sizeof small_) {
    host_ = small_;
    return;
  }
  if (size < smallest_recycled) {
    block_ = std::malloc(size + cache_line);  // Several times quicker than aligned_alloc.
  } else {
    require_memory(bytes);
    capacity_ = FreeList::capacity_for(size);
    block_ = idle_blocks().take(capacity_);
  }
  require(block_ != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  host_ = align_up(block_, cache_line);
  if (capacity_ == 0) return;
  bytes_in_use += counted_ = bytes;
  // A sanitizer cannot see the ends of memory that does not come from malloc.
  ASAN_POISON_MEMORY_REGION(block_, capacity_);
  ASAN_UNPOISON_MEMORY_REGION(block_, size);
}

HostBuffer::~HostBuffer() {
  if (capacity_ == 0) {
    std::free(block_);
  } else {
    bytes_in_use -= counted_;
    ASAN_UNPOISON_MEMORY_REGION(block_, capacity_);
    idle_blocks().give(block_, capacity_);
  }
}

void set_memory_limit(std::int64_t bytes) {
  require(bytes > 0, "the memory limit must be positive, not {}", bytes);
  chosen_limit = bytes;
}

std::int64_t get_memory_limit() {
  static const std::int64_t usable = os::usable_memory();
  const std::int64_t chosen = chosen_limit;
  return chosen > 0 ? chosen : usable;
}

void require_memory(std::int64_t bytes) {
  const std::int64_t used = bytes_in_use;
  require(bytes <= get_memory_limit() - used,
          "out of memory: {} bytes are needed, {} are in use, and the limit is {}", bytes, used,
          get_memory_limit());
}

void release_idle_memory() { idle_blocks().release_all(); }

}  // namespace anybf16
