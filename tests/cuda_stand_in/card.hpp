// One pretended GPU: its memory, and the work that waits on it.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>

namespace stand_in {

constexpr std::size_t memory_bytes = std::size_t{4} << 30;

/// Every allocation has this alignment, and no more.
constexpr std::size_t allocation_alignment = 256;

/// What memory holds before it is written: a NaN in every float type.
constexpr int unwritten = 0xff;

class Card {
 public:
  /// `description` is like "sm_61", or "sm_61:taken" if another process has the card to itself.
  explicit Card(const std::string& description);

  const int sm;
  const bool is_taken;

  /// Zero if there is no room. The host cannot use the address.
  CUdeviceptr allocate(std::size_t bytes);
  bool release(CUdeviceptr address);

  /// Where the allocation around `address` really lies, and how far into it `address` is. The span
  /// is empty if there is none.
  std::pair<std::span<std::byte>, std::size_t> allocation_at(CUdeviceptr address) const;

  /// Where these bytes really lie. Null unless they are within one allocation.
  std::byte* find(CUdeviceptr address, std::size_t bytes) const;

  /// Streams would run side by side, so only the first that is used may have work.
  bool works_on(CUstream stream) {
    if (stream_ == nullptr) stream_ = stream;
    return stream != nullptr && stream == stream_;
  }

  /// Nothing runs before `wait`.
  void enqueue(std::function<CUresult()> work) { queue_.push_back(std::move(work)); }
  bool is_idle() const { return queue_.empty(); }
  CUresult wait();

  /// An error in queued work. Every later call in the context returns it.
  CUresult error() const { return error_; }

 private:
  std::map<CUdeviceptr, std::span<std::byte>> allocations_;
  std::size_t used_ = 0;
  std::deque<std::function<CUresult()>> queue_;
  CUstream stream_ = nullptr;
  CUresult error_ = CUDA_SUCCESS;
};

/// Held for the whole of any call that uses a card.
std::mutex& driver_mutex();

/// That of this thread's context, or null.
Card* current_card();

/// Tells the developer more than an error's code can, and returns `status`.
CUresult explain(CUresult status, const std::string& cause);

}  // namespace stand_in
