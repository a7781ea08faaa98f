#include "backends/gpu/memory.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "backends/gpu/recording.hpp"
#include "base/os/threads.hpp"
#include "core/host_memory.hpp"

namespace anybf16::gpu {
namespace {

bool forked = false;

/// Idle buffers may take the memory over this. Freeing one waits for the device.
constexpr std::size_t idle_share = 16;

class DeviceBuffer final : public Buffer {
 public:
  DeviceBuffer(const Backend& owner, FreeList& blocks, std::size_t capacity)
      : blocks_(blocks), capacity_(capacity), handle_(blocks.take(capacity)) {
    require(handle_ != nullptr, "out of memory: cannot allocate {} bytes", capacity);
    device_ = &owner;
    owned_ = true;
  }
  ~DeviceBuffer() override {
    if (!forked) blocks_.give(handle_, capacity_);
  }

  Handle handle() const { return handle_; }

 private:
  FreeList& blocks_;
  std::size_t capacity_;
  Handle handle_;
};

/// The work that one thread has launched on one device since it last waited.
struct Outstanding {
  Outstanding() = default;
  Outstanding(const Outstanding&) = delete;
  Outstanding& operator=(const Outstanding&) = delete;

  /// Drivers crash if the process exits under their threads.
  ~Outstanding() {
    try {
      if (running_on != nullptr && !forked) running_on->wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nobody is left to want the results.
    }
  }

  Driver* running_on = nullptr;
  Tensor fault;
  bool may_have_faulted = false;
};

Outstanding& outstanding_on(const Memory& memory) {
  thread_local std::map<const Memory*, Outstanding> by_device;
  return by_device[&memory];
}

/// The bytes that the elements of `x` span.
std::string_view bytes_of(const Tensor& x) {
  const auto [first, end] = x.span_in_buffer();
  return {reinterpret_cast<const char*>(x.buffer()->host()) + first,
          static_cast<std::size_t>(end - first)};
}

}  // namespace

Memory::Memory(Driver& driver, const Backend& owner)
    : driver_(driver),
      owner_(owner),
      max_bytes_(driver.info().limits.buffer_bytes),
      blocks_(
          [&driver](std::size_t bytes) { return driver.allocate(bytes); },
          [&driver](void* buffer, std::size_t) { driver.release(buffer); },
          std::max(FreeList::usual_idle_bytes, driver.info().limits.memory_bytes / idle_share)) {
  os::on_fork({.in_child = [] { forked = true; }});
}

bool has_forked() { return forked; }

void require_no_fork() {
  require(!forked,
          "OpenCL and CUDA do not survive a fork; start the process afresh, as multiprocessing's "
          "\"spawn\" does");
}

std::shared_ptr<Buffer> Memory::allocate(std::int64_t bytes) const {
  Recording* recording = Recording::current();
  return recording != nullptr ? recording->allocate(bytes) : new_buffer(bytes);
}

std::shared_ptr<Buffer> Memory::new_buffer(std::int64_t bytes) const {
  return on_device(owner_, [&] {
    require(std::cmp_less_equal(bytes, max_bytes_),
            "out of memory: a tensor of {} bytes is more than the driver's largest buffer, of {}",
            bytes, max_bytes_);
    const std::size_t capacity = std::min(FreeList::capacity_for(bytes), max_bytes_);
    return std::make_shared<DeviceBuffer>(owner_, blocks_, capacity);
  });
}

Tensor Memory::empty(DType dtype, const Dims& shape) const {
  return {allocate(element_count(shape) * size_of(dtype)), dtype, shape};
}

std::shared_ptr<Buffer> Memory::copy_of(std::string_view bytes) const {
  auto buffer = new_buffer(std::ssize(bytes));
  const Handle handle = static_cast<DeviceBuffer&>(*buffer).handle();
  if (!bytes.empty())
    on_device(owner_, [&] { driver_.write(handle, std::as_bytes(std::span(bytes))); });
  return buffer;
}

Tensor Memory::upload(const Tensor& x) const {
  return x.rebased(copy_of(bytes_of(x)), x.span_in_buffer().first);
}

void Memory::overwrite(const Tensor& x, const Tensor& to) const {
  Recording::abandon();
  on_device(owner_, [&] { driver_.write(handle_of(to), std::as_bytes(std::span(bytes_of(x)))); });
}

Tensor Memory::resident(const Tensor& x) const {
  constexpr std::size_t small_bytes = 1024;
  constexpr std::size_t max_remembered = 8192;
  if (!x || !x.is_on_host()) return x;
  const std::string_view bytes = bytes_of(x);
  if (bytes.size() > small_bytes) return upload(x);

  require_no_fork();
  const std::lock_guard lock(mutex_);
  if (small_constants_.size() == max_remembered) small_constants_.clear();
  std::shared_ptr<Buffer>& buffer = small_constants_[std::string(bytes)];
  if (buffer == nullptr) buffer = copy_of(bytes);
  return x.rebased(buffer, x.span_in_buffer().first);
}

void Memory::read(const Tensor& x, std::int64_t offset, const Tensor& to) const {
  if (to.size() == 0) return;
  on_device(owner_, [&] {
    driver_.read(handle_of(x), offset, {to.data(), static_cast<std::size_t>(to.bytes())});
  });
}

Tensor Memory::download(const Tensor& x) const {
  Recording::abandon();
  finish();
  const auto [first, end] = x.span_in_buffer();
  const auto buffer = std::make_shared<HostBuffer>(end - first);
  read(x, first, {buffer, DType::u8, {end - first}});
  return x.rebased(buffer, first);
}

Tensor Memory::fault_record(bool may_fault) const {
  Outstanding& work = outstanding_on(*this);
  constexpr std::array<std::int64_t, 3> clean{};
  if (!work.fault) work.fault = upload(Tensor::borrow(clean.data(), DType::i64, {3}));
  work.may_have_faulted |= may_fault;
  return work.fault;
}

void Memory::note_launch() const { outstanding_on(*this).running_on = &driver_; }

Tensor Memory::take_fault_record() const { return std::exchange(outstanding_on(*this).fault, {}); }

void Memory::wait_for(const Tensor& record) const {
  if (!record) return on_device(owner_, [&] { driver_.wait(); });
  std::array<std::int64_t, 3> words{};
  read(record, 0, Tensor::borrow(words.data(), DType::i64, {3}));
  if (words[0] == bad_index) throw_bad_index(words[1], words[2]);
  if (words[0] == division_by_zero) throw_division_by_zero();
}

void Memory::finish() const {
  Outstanding& work = outstanding_on(*this);
  const bool is_running = std::exchange(work.running_on, nullptr) != nullptr;
  if (std::exchange(work.may_have_faulted, false)) {
    Tensor record = take_fault_record();  // It comes back only if it is clean.
    wait_for(record);
    work.fault = std::move(record);
  } else if (is_running) {
    wait_for({});
  }
}

std::unique_ptr<Replay> Memory::record(const std::function<void()>& work) const {
  return Recording::of(*this, work);
}

Handle Memory::handle_of(const Tensor& x) {
  return static_cast<const DeviceBuffer*>(x.buffer())->handle();
}

}  // namespace anybf16::gpu
