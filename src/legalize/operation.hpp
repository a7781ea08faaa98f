#pragma once

#include <llvm/ADT/FloatingPointMode.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Value.h>

#include <optional>

#include "stages.hpp"

namespace llvm {
class IRBuilderBase;
}

namespace anybf16::legalize {

/// A computation, in one form however the IR spells it: a constrained intrinsic or
/// llvm.fptrunc.round appears as the plain operation with a rounding mode.
struct Operation {
  unsigned opcode;  ///< Instruction::Call for an intrinsic.
  llvm::Intrinsic::ID intrinsic = llvm::Intrinsic::not_intrinsic;
  llvm::Type* type;
  llvm::SmallVector<llvm::Value*, 3> operands;
  unsigned predicate = 0;  ///< Of a comparison.
  llvm::RoundingMode rounding = llvm::RoundingMode::NearestTiesToEven;
  bool raises_exceptions = false;
};

/// For an arithmetic instruction, comparison, conversion or intrinsic of any type.
Operation describe(const llvm::Instruction& instruction, const Job& job);

/// Nothing if the instruction has no bfloat, or is not an intrinsic and only moves its operands.
std::optional<Operation> as_operation(const llvm::Instruction& instruction, const Job& job);

/// Spells it with the target's own instructions, in the default rounding mode and unfused.
llvm::Value* emit_plainly(llvm::IRBuilderBase& builder, const Operation& operation);

/// Whether lower_operations knows how to compute it.
bool has_lowering(const Operation& operation);

/// True for the masked loads, stores, gathers and scatters, also those that expand or compress.
bool is_masked_access(llvm::Intrinsic::ID intrinsic);

/// True for the intrinsics that only rearrange the elements of vectors.
bool is_permutation(llvm::Intrinsic::ID intrinsic);

/// Whether expand_reductions handles that intrinsic.
bool is_reduction(llvm::Intrinsic::ID intrinsic);

/// Turns one reduction, of any element type, into a chain of scalar operations.
void expand_reduction(llvm::Instruction& call);

}  // namespace anybf16::legalize
