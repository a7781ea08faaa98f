#pragma once

#include <llvm/IR/IRBuilder.h>

#include "stages.hpp"

namespace anybf16::legalize {

/// Emits the computation of what an atomic update stores, from the value that it found.
using NewValue = llvm::function_ref<llvm::Value*(llvm::IRBuilder<>&, llvm::Value* old)>;

/// Replaces an atomicrmw on bfloat by a compare-exchange loop that stores `new_value` instead of
/// its own result. Returns the value that the loop found.
llvm::Value* expand_update(llvm::AtomicRMWInst& update, const Job& job, NewValue new_value);

}  // namespace anybf16::legalize
