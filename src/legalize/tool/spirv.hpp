#pragma once

// Drives LLVM's SPIR-V back end. Every function here throws Error on failure.

#include <string>

#include "anybf16/legalize.hpp"

namespace anybf16::legalize {

/// Gives the module a SPIR-V triple and data layout, unless it is meant for another target.
void target_spirv(llvm::Module& module);

/// The bytes of a valid SPIR-V module. `supports` chooses the extensions.
std::string compile_to_spirv(llvm::Module& module, Support supports);

}  // namespace anybf16::legalize
