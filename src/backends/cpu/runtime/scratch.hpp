#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>

#include "core/host_memory.hpp"

namespace anybf16::cpu {

/// Uninitialised regions, each aligned to a cache line. They come from the top of a stack that
/// belongs to this thread and stays in its cache, so a Scratch must end before any older one does.
class Scratch {
 public:
  static constexpr std::size_t max_regions = 6;

  /// One region for each size in bytes.
  Scratch(std::initializer_list<std::int64_t> sizes);
  ~Scratch() { *top_ -= taken_; }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  template <class T = std::byte>
  T* region(int index) const {
    return reinterpret_cast<T*>(regions_[index]);
  }

 private:
  std::byte* regions_[max_regions];
  std::int64_t* top_;
  std::int64_t taken_ = 0;
  std::optional<HostBuffer> oversized_;
};

}  // namespace anybf16::cpu
