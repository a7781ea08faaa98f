// The C++ headers on this processor. Built with ANYBF16_FLUSHES_DENORMALS, it makes the processor
// flush subnormal operands and results.

#include "header_kernel.hpp"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace {

void flush_subnormals() {
#ifdef __x86_64__
  constexpr unsigned ftz_and_daz = 0x8040;
  _mm_setcsr(_mm_getcsr() | ftz_and_daz);
#else
  constexpr std::uint64_t fz = 1 << 24;
  asm volatile("msr fpcr, %0" : : "r"(fz));
#endif
}

}  // namespace

int main() {
  if (ANYBF16_FLUSHES_DENORMALS) flush_subnormals();
  return lanes_test::serve(ANYBF16_FLUSHES_DENORMALS, lanes_test::evaluate_all);
}
