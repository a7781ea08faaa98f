#pragma once

#include <llvm/IR/Function.h>

namespace anybf16::legalize {

/// Swaps a few idioms in a function of the lane code for equal ones that back ends handle better.
void apply_peepholes(llvm::Function& function, bool for_spirv);

}  // namespace anybf16::legalize
