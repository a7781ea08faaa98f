#include "backends/cpu/runtime/scratch.hpp"

#include <memory>

#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

constexpr std::int64_t cache_line = 64;

/// It is no tensor's, so it is outside the memory limit.
struct Stack {
  static constexpr std::int64_t capacity = 4 << 20;

  std::int64_t top = 0;
  alignas(cache_line) std::byte bytes[capacity];
};

}  // namespace

Scratch::Scratch(std::initializer_list<std::int64_t> sizes) {
  std::int64_t total = 0;
  for (const std::int64_t size : sizes) total += round_up(size, cache_line);

  thread_local const auto stack = std::make_unique_for_overwrite<Stack>();
  top_ = &stack->top;
  const bool fits = total <= Stack::capacity - *top_;
  std::byte* next = fits ? stack->bytes + *top_ : oversized_.emplace(total).host();
  if (fits) *top_ += taken_ = total;

  std::byte** region = regions_;
  for (const std::int64_t size : sizes) {
    *region++ = next;
    next += round_up(size, cache_line);
  }
}

}  // namespace anybf16::cpu
