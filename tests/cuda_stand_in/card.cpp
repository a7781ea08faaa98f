#include "card.hpp"

#include <fmt/format.h>

#include <cfenv>
#include <cstring>
#include <new>

namespace stand_in {
namespace {

constexpr std::align_val_t alignment{allocation_alignment};

/// Past every address that a process can map. No address is used twice, even on another card.
CUdeviceptr next_address = (CUdeviceptr{1} << 55) + allocation_alignment;

}  // namespace

Card::Card(const std::string& description)
    : sm(std::stoi(description.substr(std::strlen("sm_")))),
      is_taken(description.ends_with(":taken")) {}

CUdeviceptr Card::allocate(std::size_t bytes) {
  if (bytes > memory_bytes - used_) return 0;
  auto* storage = new (alignment) std::byte[bytes];
  std::memset(storage, unwritten, bytes);
  used_ += bytes;
  const CUdeviceptr address = next_address;
  next_address += 2 * allocation_alignment * (bytes / allocation_alignment + 1);
  allocations_[address] = {storage, bytes};
  return address;
}

bool Card::release(CUdeviceptr address) {
  const auto allocation = allocations_.extract(address);
  if (!allocation) return false;
  used_ -= allocation.mapped().size();
  operator delete[](allocation.mapped().data(), alignment);
  return true;
}

std::pair<std::span<std::byte>, std::size_t> Card::allocation_at(CUdeviceptr address) const {
  const auto after = allocations_.upper_bound(address);
  if (after == allocations_.begin()) return {};
  const auto& [start, storage] = *std::prev(after);
  if (address - start >= storage.size()) return {};
  return {storage, address - start};
}

std::byte* Card::find(CUdeviceptr address, std::size_t bytes) const {
  const auto [storage, offset] = allocation_at(address);
  return !storage.empty() && bytes <= storage.size() - offset ? storage.data() + offset : nullptr;
}

CUresult Card::wait() {
  // A GPU does not take the rounding mode of the thread that waits for it.
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::fesetenv(FE_DFL_ENV);
  for (; !queue_.empty(); queue_.pop_front()) {
    if (error_ == CUDA_SUCCESS) error_ = queue_.front()();
  }
  std::fesetenv(&callers);
  return error_;
}

std::mutex& driver_mutex() {
  static std::mutex mutex;
  return mutex;
}

CUresult explain(CUresult status, const std::string& cause) {
  fmt::println(stderr, "CUDA stand-in: {}", cause);
  return status;
}

}  // namespace stand_in
