#include "core/host_memory.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <vector>

#include "core/check.hpp"
#include "core/shapes.hpp"

namespace anybf16 {
namespace {

constexpr std::size_t cache_line = 64;
constexpr std::size_t huge_page = 2 << 20;
/// malloc reuses smaller blocks well enough.
constexpr std::size_t smallest_recycled = 32 << 10;

std::byte* align_up(void* address, std::size_t alignment) {
  return static_cast<std::byte*>(address) + -reinterpret_cast<std::uintptr_t>(address) % alignment;
}

/// Eight sizes to each doubling, so that a block still fits when a shape changes a little.
std::size_t size_class(std::size_t bytes) { return round_up(bytes, std::bit_floor(bytes) / 8); }

void* map_pages(std::size_t capacity) {
  static const std::size_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  if (capacity > installed) return nullptr;
  void* block = mmap(nullptr, capacity, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  if (capacity >= huge_page) madvise(block, capacity, MADV_HUGEPAGE);
  return block;
}

/// The most recently freed blocks.
class IdleBlocks {
 public:
  /// Never destroyed, since tensors may outlive static objects.
  static IdleBlocks& instance() {
    static IdleBlocks& blocks = *new IdleBlocks;
    return blocks;
  }

  /// Null if there is none. The newest block is the likeliest to be in cache.
  void* take(std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(blocks_.rbegin(), blocks_.rend(),
                                    [&](const Block& block) { return block.capacity == capacity; });
    if (found == blocks_.rend()) return nullptr;
    void* address = found->address;
    bytes_ -= capacity;
    blocks_.erase(std::next(found).base());
    return address;
  }

  void give(void* address, std::size_t capacity) {
    const std::lock_guard lock(mutex_);
    blocks_.push_back({address, capacity});
    bytes_ += capacity;
    while (blocks_.size() > max_blocks || bytes_ > max_bytes) release_oldest();
  }

  void release_all() {
    const std::lock_guard lock(mutex_);
    while (!blocks_.empty()) release_oldest();
  }

 private:
  struct Block {
    void* address;
    std::size_t capacity;
  };

  static constexpr std::size_t max_blocks = 192;
  static constexpr std::size_t max_bytes = 512 << 20;

  IdleBlocks() {
    blocks_.reserve(max_blocks + 1);
    // A child process must not inherit the mutex from a thread that it does not have.
    const auto unlock = [] { instance().mutex_.unlock(); };
    pthread_atfork([] { instance().mutex_.lock(); }, unlock, unlock);
  }

  void release_oldest() {
    munmap(blocks_.front().address, blocks_.front().capacity);
    bytes_ -= blocks_.front().capacity;
    blocks_.erase(blocks_.begin());
  }

  std::mutex mutex_;
  std::vector<Block> blocks_;
  std::size_t bytes_ = 0;
};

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
    capacity_ = size_class(size);
    block_ = IdleBlocks::instance().take(capacity_);
    if (block_ == nullptr) block_ = map_pages(capacity_);
  }
  require(block_ != nullptr, "out of memory: cannot allocate {} bytes", bytes);
  host_ = align_up(block_, cache_line);
}

HostBuffer::~HostBuffer() {
  if (capacity_ == 0) {
    std::free(block_);
  } else {
    IdleBlocks::instance().give(block_, capacity_);
  }
}

void release_idle_memory() { IdleBlocks::instance().release_all(); }

}  // namespace anybf16
