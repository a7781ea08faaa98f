#include "core/host_memory.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "core/block_pool.hpp"
#include "core/check.hpp"

namespace anybf16 {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = 2 << 20;
/// malloc reuses smaller blocks well enough.
constexpr std::size_t smallest_recycled = 32 << 10;

std::byte* align_up(void* address, std::size_t alignment) {
  return static_cast<std::byte*>(address) + -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

void* map_pages(std::size_t capacity) {
  static const std::size_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (capacity > installed) return nullptr;
  void* block = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  if (capacity >= huge_page) madvise(block, capacity, MADV_HUGEPAGE);
  return block;
}

/// Never destroyed, since tensors may outlive static objects.
BlockPool& idle_blocks() {
  static BlockPool& pool = *[] {
    // A child process must not inherit the lock from a thread that it does not have.
    const auto unlock = [] { idle_blocks().mutex().unlock(); };
    pthread_atfork([] { idle_blocks().mutex().lock(); }, unlock, unlock);
    return new BlockPool(map_pages, munmap);
  }();
  return pool;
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
    capacity_ = BlockPool::capacity_for(size);
    block_ = idle_blocks().take(capacity_);
  }
  require(block_ != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  host_ = align_up(block_, cache_line);
}

HostBuffer::~HostBuffer() {
  if (capacity_ == 0) {
    std::free(block_);
  } else {
    idle_blocks().give(block_, capacity_);
  }
}

void release_idle_memory() { idle_blocks().release_all(); }

}  // namespace anybf16
