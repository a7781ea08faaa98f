#pragma once

#include <cstdint>
#include <string>

#include "backends/gpu/check/cases.hpp"

namespace anybf16::gpu {

/// How a case went on a device.
struct Outcome {
  std::string name;
  std::string kernel;  ///< As `anybf16 run --explain` names it.
  std::int64_t elements = 0;
  std::int64_t right = 0;
  /// The first wrong element, or the error that ended the case.
  std::string problem;
  bool met_error = false;

  bool passed() const { return right > 0 && right == elements; }
};

/// Counts the elements that have the bits of the CPU's. Each device has its own library of f64
/// functions, so an f64 need only be close.
Outcome try_case(const Case& work, const Backend& device, const Backend& cpu);

/// The kernel, the case and the problem.
std::string describe(const Outcome& failure);

}  // namespace anybf16::gpu
