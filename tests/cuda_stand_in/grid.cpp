#include "grid.hpp"

#include <fmt/format.h>
#include <ucontext.h>

#include <csetjmp>
#include <cstring>

#include "accesses.hpp"

// NOLINTBEGIN(modernize-avoid-setjmp-longjmp): swapcontext would make a system call each time.
namespace stand_in {
namespace {

/// Not a power of two, or the tops of all stacks would share a few lines of the cache.
constexpr std::size_t stack_bytes = (64 << 10) + 320;

struct Fiber {
  std::jmp_buf place;
  bool is_at_barrier;
};

// The driver's mutex lets one launch run at a time.
alignas(64) std::byte stacks[max_block_threads][stack_bytes];
Fiber fibers[max_block_threads];
unsigned started_fibers = 0;
std::jmp_buf scheduler;
const Grid* running = nullptr;
unsigned block = 0;
unsigned thread = 0;
CUresult trap_status = CUDA_SUCCESS;
const char* trap_cause = nullptr;

[[gnu::noinline]] void switch_fibers(std::jmp_buf from, std::jmp_buf to) {
  if (_setjmp(from) == 0) _longjmp(to, 1);
}

void yield(bool is_at_barrier) {
  fibers[thread].is_at_barrier = is_at_barrier;
  switch_fibers(fibers[thread].place, scheduler);
}

/// A fiber serves the same thread of every block.
[[noreturn]] void serve() {
  for (;;) {
    yield(false);
    running->kernel->call(running->arguments.data());
  }
}

[[gnu::noinline]] void start_fiber() {
  thread = started_fibers++;
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {.ss_sp = stacks[thread], .ss_flags = 0, .ss_size = stack_bytes};
  makecontext(&context, serve, 0);
  if (_setjmp(scheduler) == 0) setcontext(&context);
}

/// Takes all threads from one barrier to the next, until they end or one traps.
void run_block() {
  begin_block();
  for (unsigned waiting = running->threads; waiting > 0;) {
    waiting = 0;
    begin_phase();
    for (thread = 0; thread < running->threads; ++thread) {
      begin_thread(thread);
      switch_fibers(scheduler, fibers[thread].place);
      if (trap_status != CUDA_SUCCESS) return;
      waiting += fibers[thread].is_at_barrier;
    }
    if (waiting > 0 && waiting < running->threads) {
      trap_status = CUDA_ERROR_LAUNCH_FAILED;
      trap_cause = "only some threads reached a barrier";
      return;
    }
  }
}

}  // namespace

Index thread_index() { return {thread}; }
Index block_index() { return {block}; }
void barrier() { yield(true); }

void trap(CUresult status, const char* cause) {
  trap_status = status;
  trap_cause = cause;
  _longjmp(scheduler, 1);
}

CUresult run(Grid grid, const Card& card) {
  const Kernel& kernel = *grid.kernel;
  Reach reach{.stacks = std::as_writable_bytes(std::span(stacks)),
              .shared = std::as_writable_bytes(std::span(kernel.shared, kernel.shared_end)),
              .buffers = {},
              .overlaps = grid.overlaps};
  for (int i = 0; i < kernel.parameters; ++i) {
    if (!kernel.is_pointer[i]) continue;
    const auto [storage, offset] = card.allocation_at(grid.arguments[i]);
    if (storage.empty()) continue;  // The kernel traps if it uses this pointer.
    grid.arguments[i] = reinterpret_cast<Word>(storage.data() + offset);
    reach.buffers.push_back(storage);
  }
  begin_launch(reach);
  while (started_fibers < grid.threads) start_fiber();
  running = &grid;
  trap_status = CUDA_SUCCESS;
  // Blocks may run in any order, so no kernel should notice that these run backwards.
  for (block = grid.blocks; block-- > 0;) {
    run_block();
    if (trap_status == CUDA_SUCCESS) continue;
    started_fibers = 0;  // They are in the middle of this kernel.
    return explain(trap_status, fmt::format("kernel {}, block {}, thread {}: {}", grid.name, block,
                                            thread, trap_cause));
  }
  return CUDA_SUCCESS;
}

}  // namespace stand_in
// NOLINTEND(modernize-avoid-setjmp-longjmp)
