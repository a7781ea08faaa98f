// The choice of instruction set. It is made here and not by Highway's own dispatch, whose state
// is shared with every other user of Highway in the process.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace anybf16::cpu {

/// Fastest first.
enum class Target { avx512, avx2, neon, portable };

std::string_view name_of(Target target);

/// The targets that are compiled in and that this CPU can run.
std::vector<std::string> usable_target_names();

/// The one named by ANYBF16_CPU_TARGET, or else the fastest usable one.
Target active_target();

template <class Function>
Function for_active_target(const std::array<Function, 4>& by_target) {
  return by_target[static_cast<std::size_t>(active_target())];
}

}  // namespace anybf16::cpu

/// The address of the active target's copy of `function`.
#define ANYBF16_FOR_ACTIVE_TARGET(function)                    \
  for_active_target<decltype(&HWY_STATIC_DISPATCH(function))>( \
      {HWY_CHOOSE_AVX3(function), HWY_CHOOSE_AVX2(function),   \
       HWY_CHOOSE_NEON_WITHOUT_AES(function), HWY_CHOOSE_FALLBACK(function)})
