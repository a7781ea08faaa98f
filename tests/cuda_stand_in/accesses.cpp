#include "accesses.hpp"

#include <algorithm>
#include <cstdint>
#include <set>
#include <utility>

#include "grid.hpp"
#include "settings.hpp"

namespace stand_in {
namespace {

/// A thread waits up to half a microsecond for each access to global memory, so this many could
/// take half a second. A display's watchdog allows about two.
constexpr std::uint32_t max_thread_accesses = 1 << 20;

constexpr unsigned several_threads = max_block_threads;

/// The last phase in which a byte of shared memory was read or written, and by whom.
struct Use {
  std::uint64_t phase;
  unsigned thread;
};

const Reach* reach = nullptr;
std::span<std::byte> last_buffer;
std::uint64_t phase = 0;
unsigned thread = 0;
Use reads[max_shared_bytes];
Use writes[max_shared_bytes];
std::uint32_t accesses[max_block_threads];
unsigned used_threads = 0;
bool has_awaited[max_block_threads];
bool ignores_awaits = false;
/// The buffers that the kernels of a graph have written so far.
std::set<const std::byte*>& written = *new std::set<const std::byte*>;
const std::byte* last_written = nullptr;

bool holds(std::span<std::byte> memory, const void* address, std::size_t bytes) {
  const auto offset =
      reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(memory.data());
  return offset < memory.size() && bytes <= memory.size() - offset;
}

bool is_by_another(const Use& use) { return use.phase == phase && use.thread != thread; }

/// To save time, this looks at one byte in four of a wide access.
[[gnu::always_inline]] inline void check_races(std::size_t offset, std::size_t bytes,
                                               bool is_write) {
  for (std::size_t at = offset; at < offset + bytes; at += 4) {
    if (is_by_another(writes[at]) || (is_write && is_by_another(reads[at])))
      trap(CUDA_ERROR_LAUNCH_FAILED, "a race in shared memory, where a barrier is missing");
    Use& use = is_write ? writes[at] : reads[at];
    use = {phase, is_by_another(use) ? several_threads : thread};
  }
}

void check_global(const void* address, std::size_t bytes, bool is_write) {
  if (!holds(last_buffer, address, bytes)) {
    const auto found = std::ranges::find_if(
        reach->buffers, [&](std::span<std::byte> buffer) { return holds(buffer, address, bytes); });
    if (found == reach->buffers.end()) trap(CUDA_ERROR_ILLEGAL_ADDRESS, "an access out of bounds");
    last_buffer = *found;
  }
  if (reach->overlaps && !has_awaited[thread] && (is_write || written.contains(last_buffer.data())))
    trap(CUDA_ERROR_LAUNCH_FAILED, "a race with an earlier kernel, which was not awaited");
  if (is_write && std::exchange(last_written, last_buffer.data()) != last_buffer.data())
    written.insert(last_written);
  if (++accesses[thread] > max_thread_accesses)
    trap(CUDA_ERROR_LAUNCH_TIMEOUT, "one thread ran too long for a display's watchdog");
}

[[gnu::always_inline]] inline void check(const void* address, std::size_t bytes, bool is_write) {
  if (holds(reach->shared, address, bytes)) {
    check_races(static_cast<const std::byte*>(address) - reach->shared.data(), bytes, is_write);
  } else if (!holds(reach->stacks, address, bytes)) {
    check_global(address, bytes, is_write);
  }
}

}  // namespace

void begin_launch(const Reach& next) {
  reach = &next;
  last_buffer = {};
  ignores_awaits = planted("no_await").has_value();
}

void forget_writes() {
  written.clear();
  last_written = nullptr;
}

void await_previous() { has_awaited[thread] = !ignores_awaits; }

void begin_block() {
  std::fill_n(has_awaited, used_threads, false);
  std::ranges::fill(reach->shared, static_cast<std::byte>(unwritten));
  std::fill_n(accesses, std::exchange(used_threads, 0), 0);
}

void begin_phase() { ++phase; }

void begin_thread(unsigned next) {
  thread = next;
  used_threads = std::max(used_threads, next + 1);
}

// What GCC's sanitizers call.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

#define ACCESSES_OF(bytes)                                                 \
  void __tsan_read##bytes(void* address) { check(address, bytes, false); } \
  void __tsan_write##bytes(void* address) { check(address, bytes, true); }
ACCESSES_OF(1)
ACCESSES_OF(2)
ACCESSES_OF(4)
ACCESSES_OF(8)
ACCESSES_OF(16)
void __tsan_read_range(void* address, std::size_t bytes) { check(address, bytes, false); }
void __tsan_write_range(void* address, std::size_t bytes) { check(address, bytes, true); }
void __tsan_init() {}

void __ubsan_handle_type_mismatch_v1_abort(void*, void*) {
  trap(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access");
}
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
