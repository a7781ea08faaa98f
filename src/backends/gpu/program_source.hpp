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

/// What kernels/program.cl needs in front of it.
struct ProgramSource {
  /// `with_tables` looks the costly unary functions of bf16 up.
  ProgramSource(const Program& program, const std::vector<DType>& input_types, bool with_tables);

  /// The same, made once for all programs that differ only in their constants and seeds.
  static const ProgramSource& of(const Program& program, const std::vector<DType>& input_types,
                                 bool with_tables);

  struct Extra {
    std::size_t slot;
    bool is_table;  ///< Of the instruction's function. Otherwise its constant or its seed.
  };

  std::string code;
  std::vector<Extra> extras;
  bool may_fault = false;
  bool only_looks_up = false;  ///< The program is one table, and nothing else.
};

}  // namespace anybf16::gpu
