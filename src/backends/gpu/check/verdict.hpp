// A driver may give wrong answers and no error, so a device must pass tests before its first use.
// The verdict is kept with the compiled kernels.
#pragma once

#include <string>

#include "core/backend.hpp"

namespace anybf16::gpu {

/// Why `device` is refused, or nothing if it is not. It is tested unless a verdict has been kept.
std::string refusal_of(const Backend& device, const Backend& cpu);

/// The same without a test, so nothing for a device that has had none.
std::string kept_refusal_of(const Backend& device);

/// The same from a new test, which replaces the verdict.
std::string retest(const Backend& device, const Backend& cpu);

}  // namespace anybf16::gpu
