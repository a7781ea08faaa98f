// Turns a reduction of a vector into a chain of scalar operations.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/NoFolder.h>

#include "ir.hpp"
#include "operation.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// The instruction or intrinsic that combines two elements in a reduction.
struct Step {
  Intrinsic::ID reduction;
  Instruction::BinaryOps opcode;
  Intrinsic::ID intrinsic = Intrinsic::not_intrinsic;
};

const Step* step_of(Intrinsic::ID reduction) {
  constexpr auto none = Instruction::BinaryOpsEnd;
  static constexpr Step steps[] = {
      {Intrinsic::vector_reduce_fadd, Instruction::FAdd},
      {Intrinsic::vector_reduce_fmul, Instruction::FMul},
      {Intrinsic::vector_reduce_fmin, none, Intrinsic::minnum},
      {Intrinsic::vector_reduce_fmax, none, Intrinsic::maxnum},
      {Intrinsic::vector_reduce_fminimum, none, Intrinsic::minimum},
      {Intrinsic::vector_reduce_fmaximum, none, Intrinsic::maximum},
      // For integer vectors of a length that SPIR-V lacks.
      {Intrinsic::vector_reduce_and, Instruction::And},
      {Intrinsic::vector_reduce_or, Instruction::Or},
      {Intrinsic::vector_reduce_add, Instruction::Add},
      {Intrinsic::vector_reduce_xor, Instruction::Xor},
      {Intrinsic::vector_reduce_mul, Instruction::Mul},
      {Intrinsic::vector_reduce_smin, none, Intrinsic::smin},
      {Intrinsic::vector_reduce_smax, none, Intrinsic::smax},
      {Intrinsic::vector_reduce_umin, none, Intrinsic::umin},
      {Intrinsic::vector_reduce_umax, none, Intrinsic::umax},
  };
  const Step* step = std::ranges::find(steps, reduction, &Step::reduction);
  return step == std::end(steps) ? nullptr : step;
}

}  // namespace

bool is_reduction(Intrinsic::ID intrinsic) { return step_of(intrinsic) != nullptr; }

// `reassoc` would allow any order. Keeping the written one gives the same bits with and without it.
void expand_reduction(Instruction& instruction) {
  auto& call = cast<IntrinsicInst>(instruction);
  const Step& step = *step_of(call.getIntrinsicID());
  // LLVM's constant folder would not give the canonical NaN.
  IRBuilder<NoFolder> builder(&call);
  Value* vector = call.getArgOperand(call.arg_size() - 1);
  Value* total = call.arg_size() == 2 ? call.getArgOperand(0) : nullptr;
  for (unsigned i = 0; i < cast<FixedVectorType>(vector->getType())->getNumElements(); ++i) {
    Value* element = builder.CreateExtractElement(vector, builder.getInt32(i));
    if (total == nullptr) {
      total = element;
    } else if (step.intrinsic != Intrinsic::not_intrinsic) {
      total = builder.CreateBinaryIntrinsic(step.intrinsic, total, element);
    } else {
      total = builder.CreateBinOp(step.opcode, total, element);
    }
  }
  replace(call, total);
}

void expand_reductions(Job& job) {
  const auto reduces_bfloat = [](const IntrinsicInst& call) {
    return is_bfloat(call.getType()) && is_reduction(call.getIntrinsicID());
  };
  for (IntrinsicInst* call : collect<IntrinsicInst>(job.module, reduces_bfloat)) {
    expand_reduction(*call);
  }
}

}  // namespace anybf16::legalize
