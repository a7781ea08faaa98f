#include "operation.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>

#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// Fills in the plain instruction or intrinsic that a constrained intrinsic stands for.
void name_unconstrained(Operation& operation) {
  switch (operation.intrinsic) {
#define INSTRUCTION(name, arguments, rounds, constrained) \
  case Intrinsic::constrained:                            \
    operation.opcode = Instruction::name;                 \
    operation.intrinsic = Intrinsic::not_intrinsic;       \
    break;
#define FUNCTION(name, arguments, rounds, constrained) \
  case Intrinsic::constrained: operation.intrinsic = Intrinsic::name; break;
#include <llvm/IR/ConstrainedOps.def>  // NOLINT(bugprone-branch-clone): fcmp and fcmps are alike
    default: break;
  }
}

void describe_constrained(const ConstrainedFPIntrinsic& call, const Job& job,
                          Operation& operation) {
  name_unconstrained(operation);
  operation.operands.resize(call.getNonMetadataArgCount());
  if (const auto* comparison = dyn_cast<ConstrainedFPCmpIntrinsic>(&call)) {
    operation.predicate = comparison->getPredicate();
  }
  // SPIR-V has no exception flags, and no way to change the rounding mode while a kernel runs.
  const RoundingMode rounding = call.getRoundingMode().value_or(operation.rounding);
  if (!job.for_spirv || rounding != RoundingMode::Dynamic) operation.rounding = rounding;
  operation.raises_exceptions = !job.for_spirv && call.getExceptionBehavior() == fp::ebStrict;
}

void describe_intrinsic(const IntrinsicInst& call, const Job& job, Operation& operation) {
  operation.intrinsic = call.getIntrinsicID();
  operation.operands.resize(call.arg_size());
  if (const auto* constrained = dyn_cast<ConstrainedFPIntrinsic>(&call)) {
    describe_constrained(*constrained, job, operation);
  } else if (operation.intrinsic == Intrinsic::fptrunc_round) {
    const Metadata* mode = cast<MetadataAsValue>(operation.operands.pop_back_val())->getMetadata();
    operation.opcode = Instruction::FPTrunc;
    operation.intrinsic = Intrinsic::not_intrinsic;
    operation.rounding = *convertStrToRoundingMode(cast<MDString>(mode)->getString());
  }
}

}  // namespace

Operation describe(const Instruction& instruction, const Job& job) {
  Operation operation{.opcode = instruction.getOpcode(),
                      .type = instruction.getType(),
                      .operands = SmallVector<Value*, 3>(instruction.operands())};
  if (const auto* comparison = dyn_cast<FCmpInst>(&instruction)) {
    operation.predicate = comparison->getPredicate();
  } else if (const auto* call = dyn_cast<IntrinsicInst>(&instruction)) {
    describe_intrinsic(*call, job, operation);
  }
  return operation;
}

std::optional<Operation> as_operation(const Instruction& instruction, const Job& job) {
  const bool computes = isa<UnaryOperator, BinaryOperator, FCmpInst, IntrinsicInst>(instruction) ||
                        (instruction.isCast() && !isa<BitCastInst>(instruction));
  if (!computes || !touches(instruction, is_bfloat)) return std::nullopt;
  return describe(instruction, job);
}

Value* emit_plainly(IRBuilderBase& builder, const Operation& operation) {
  const ArrayRef<Value*> x = operation.operands;
  if (operation.intrinsic == Intrinsic::fmuladd) {
    return builder.CreateFAdd(builder.CreateFMul(x[0], x[1]), x[2]);
  }
  if (operation.opcode == Instruction::Call) {
    return builder.CreateIntrinsic(operation.type, operation.intrinsic, x);
  }
  if (operation.opcode == Instruction::FCmp) {
    return builder.CreateFCmp(static_cast<CmpInst::Predicate>(operation.predicate), x[0], x[1]);
  }
  if (Instruction::isCast(operation.opcode)) {
    return builder.CreateCast(static_cast<Instruction::CastOps>(operation.opcode), x[0],
                              operation.type);
  }
  return builder.CreateNAryOp(operation.opcode, x);
}

bool is_masked_access(Intrinsic::ID intrinsic) {
  return Intrinsic::getBaseName(intrinsic).starts_with("llvm.masked.");
}

bool is_permutation(Intrinsic::ID intrinsic) {
  const StringRef name = Intrinsic::getBaseName(intrinsic);
  return name.starts_with("llvm.vector.") && !name.contains("reduce");
}

}  // namespace anybf16::legalize
