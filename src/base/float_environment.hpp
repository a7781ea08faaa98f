#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace anybf16 {

/// While it lives, this thread rounds to nearest, keeps subnormals and traps nothing. Then the
/// caller gets its own state back. <cfenv> would do the same in a hundred times as long.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() : saved_(read()) {
    if ((saved_ & ~status_flags) != defaults) write(defaults);
  }
  ~DefaultFloatEnvironment() {
    if (read() != saved_) write(saved_);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr std::uint64_t defaults = 0x1f80;
  static constexpr std::uint64_t status_flags = 0x3f;
  static std::uint64_t read() { return _mm_getcsr(); }
  static void write(std::uint64_t state) { _mm_setcsr(static_cast<unsigned>(state)); }
#elif defined(__aarch64__)
  static constexpr std::uint64_t defaults = 0;
  static constexpr std::uint64_t status_flags = 0;
  static std::uint64_t read() {
    std::uint64_t state;
    asm volatile("mrs %0, fpcr" : "=r"(state));
    return state;
  }
  static void write(std::uint64_t state) { asm volatile("msr fpcr, %0" : : "r"(state) : "memory"); }
#else
#error "anybf16's runtime supports x86-64 and AArch64"
#endif

  std::uint64_t saved_;
};

}  // namespace anybf16
