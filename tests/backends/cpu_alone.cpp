// What a cross-compiled program needs in place of Highway's library and the other back ends.
#include <hwy/targets.h>
#include <hwy/timer.h>

#include "backends/gpu/platforms.hpp"

std::int64_t hwy::SupportedTargets() { return HWY_STATIC_TARGET; }

bool hwy::platform::GetCpuString(char* /*cpu100*/) { return false; }

std::span<const anybf16::gpu::Platform> anybf16::gpu::platforms() { return {}; }
