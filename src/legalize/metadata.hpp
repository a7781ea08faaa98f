#pragma once

#include <llvm/IR/Module.h>

#include <optional>

namespace anybf16::legalize {

/// The SPIR-V execution modes that bear on the lane code, by their numbers in the specification.
enum class ExecutionMode {
  denorm_flush_to_zero = 4460,  ///< Takes a type's width.
  rounding_mode_rtz = 4463,     ///< Takes a type's width.
  fp_fast_math_default = 6028,  ///< Takes a value of a type, and the flags for that type.
};

/// Whether `spirv.ExecutionMode` gives any kernel that mode, for floats of that width if there is
/// one.
bool has_execution_mode(const llvm::Module& module, ExecutionMode mode,
                        std::optional<unsigned> width = std::nullopt);

}  // namespace anybf16::legalize
