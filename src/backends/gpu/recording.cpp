#include "backends/gpu/recording.hpp"

#include <algorithm>
#include <utility>

namespace anybf16::gpu {
namespace {

thread_local Recording* being_made = nullptr;

}  // namespace

std::unique_ptr<Replay> Recording::of(const Memory& memory, const std::function<void()>& work) {
  auto recording = std::make_unique<Recording>(memory);
  // The calls will hold the address of a fault record, so that must be no thread's.
  memory.finish();
  memory.take_fault_record();
  being_made = recording.get();
  try {
    work();
    memory.finish();
  } catch (...) {
    abandon();
    throw;
  }
  if (std::exchange(being_made, nullptr) == nullptr) return nullptr;
  recording->fault_ = memory.take_fault_record();
  recording->graph_ =
      on_device(memory.owner(), [&] { return memory.driver().make_graph(recording->calls_); });
  return recording;
}

Recording* Recording::current() { return being_made; }

void Recording::abandon() { being_made = nullptr; }

Recording::~Recording() {
  if (graph_ != nullptr && !has_forked()) memory_.driver().release_graph(graph_);
}

std::shared_ptr<Buffer> Recording::allocate(std::int64_t bytes) {
  const std::size_t capacity = FreeList::capacity_for(bytes);
  for (const Own& own : results_) {
    if (own.capacity == capacity && own.buffer.use_count() == 1) return own.buffer;
  }
  return results_.emplace_back(memory_.new_buffer(bytes), capacity).buffer;
}

bool Recording::has_allocated(const Tensor& x) const {
  return std::ranges::any_of(results_,
                             [&](const Own& own) { return own.buffer.get() == x.buffer(); });
}

void Recording::add(KernelCall call, std::span<const Tensor> tensors) {
  calls_.push_back(std::move(call));
  for (const Tensor& x : tensors) {
    if (!has_allocated(x)) others_.try_emplace(x.buffer(), x);
  }
}

void Recording::run() const {
  Driver& driver = memory_.driver();
  on_device(memory_.owner(), [&] {
    if (graph_ != nullptr) return driver.launch_graph(graph_);
    for (KernelCall& call : calls_)
      driver.launch(call.kernel, call.groups, call.group_size, call.arguments);
  });
  memory_.wait_for(fault_);
}

}  // namespace anybf16::gpu
