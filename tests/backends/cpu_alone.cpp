// What a cross-compiled program needs in place of Highway's library and the other back ends.
#include <hwy/targets.h>
#include <hwy/timer.h>

#include "backends/gpu/check/verdict.hpp"
#include "backends/gpu/platforms.hpp"

std::int64_t hwy::SupportedTargets() { return HWY_STATIC_TARGET; }

bool hwy::platform::GetCpuString(char* /*cpu100*/) { return false; }

namespace anybf16::gpu {

std::span<const Platform> platforms() { return {}; }
Discovery Platform::discover(std::string_view /*only*/) const { return {}; }
std::string refusal_of(const Backend& /*device*/, const Backend& /*cpu*/) { return {}; }
std::string kept_refusal_of(const Backend& /*device*/) { return {}; }

}  // namespace anybf16::gpu
