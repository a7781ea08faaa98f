#pragma once

#include <string>

#include "anybf16/checkup.hpp"
#include "backends/gpu/check/cases.hpp"

namespace anybf16::gpu {

using Outcome = TestOutcome;

/// Counts the elements that have the bits of the CPU's. Each device has its own library of f64
/// functions, so an f64 need only be close.
Outcome try_case(const Case& work, const Backend& device, const Backend& cpu);

/// The kernel, the case and the problem.
std::string describe(const Outcome& failure);

}  // namespace anybf16::gpu
