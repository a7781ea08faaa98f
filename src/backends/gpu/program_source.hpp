// Elementwise programs as kernel source.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/program.hpp"

namespace anybf16::gpu {

/// How the names of functions on an arithmetic type end: "bf16", "f32", "f64", "i64" or "u64".
std::string_view function_suffix(DType dtype);

/// What kernels/elementwise.cl needs in front of it.
struct ProgramSource {
  ProgramSource(const Program& program, const std::vector<DType>& input_types);

  std::string code;
  /// The arguments that take the place of the program's constants and seeds.
  std::vector<std::int64_t> constants;
  bool may_fault = false;
};

}  // namespace anybf16::gpu
