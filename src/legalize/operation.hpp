#pragma once

#include <llvm/ADT/FloatingPointMode.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Value.h>

#include <optional>

#include "stages.hpp"

namespace anybf16::legalize {

/// A computation with a bfloat operand or result, in one form however the IR spells it: a
/// constrained intrinsic or llvm.fptrunc.round appears as the plain operation with a rounding mode.
struct Operation {
  unsigned opcode;  ///< Instruction::Call for an intrinsic.
  llvm::Intrinsic::ID intrinsic = llvm::Intrinsic::not_intrinsic;
  llvm::Type* type;
  llvm::SmallVector<llvm::Value*, 3> operands;
  unsigned predicate = 0;  ///< Of a comparison.
  llvm::RoundingMode rounding = llvm::RoundingMode::NearestTiesToEven;
  bool raises_exceptions = false;
};

/// Nothing if the instruction has no bfloat, or is not an intrinsic and only moves its operands.
std::optional<Operation> as_operation(const llvm::Instruction& instruction, const Job& job);

/// Whether lower_operations knows how to compute it.
bool has_lowering(const Operation& operation);

/// Whether expand_reductions handles that intrinsic.
bool is_reduction(llvm::Intrinsic::ID intrinsic);

/// Turns one reduction, of any element type, into a chain of scalar operations.
void expand_reduction(llvm::Instruction& call);

}  // namespace anybf16::legalize
