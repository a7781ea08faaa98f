// A strictfp function has constrained intrinsics on float beside those on bfloat. LLVM's SPIR-V
// back end lacks some, and gives the others a rounding mode, which SPIR-V allows only on
// conversions. SPIR-V has no floating-point state for them to protect, so plain operations mean the
// same.

#include <llvm/IR/IntrinsicInst.h>

#include "ir.hpp"
#include "operation.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// OpenCL's name for the result of a conversion; empty if it has no such floating-point type.
StringRef float_name(const Type* type) {
  if (type->isHalfTy()) return "half";
  if (type->isFloatTy()) return "float";
  return type->isDoubleTy() ? "double" : "";
}

StringRef suffix_for(RoundingMode mode) {
  switch (mode) {
    case RoundingMode::TowardZero: return "_rtz";
    case RoundingMode::TowardPositive: return "_rtp";
    case RoundingMode::TowardNegative: return "_rtn";
    default: return {};
  }
}

/// Calls OpenCL's convert_float_rtp or its like. Null for an operation that has no such function.
Value* convert_directed(IRBuilder<>& builder, const Operation& operation) {
  Value* x = operation.operands[0];
  Type* result = operation.type->getScalarType();
  const StringRef suffix = suffix_for(operation.rounding);
  if (!Instruction::isCast(operation.opcode) || suffix.empty() || float_name(result).empty() ||
      x->getType()->getScalarSizeInBits() > 64) {
    return nullptr;
  }
  // The letter that stands for the argument's type in the mangled name.
  char letter = x->getType()->getScalarType()->isDoubleTy() ? 'd' : 'f';
  if (x->getType()->isIntOrIntVectorTy()) {
    const bool is_signed = operation.opcode == Instruction::SIToFP;
    x = builder.CreateIntCast(x, x->getType()->getWithNewBitWidth(64), is_signed);
    letter = is_signed ? 'l' : 'm';
  }
  const std::string name = ("convert_" + float_name(result) + suffix).str();
  FunctionCallee convert = builder.GetInsertBlock()->getModule()->getOrInsertFunction(
      "_Z" + std::to_string(name.size()) + name + letter, result, x->getType()->getScalarType());
  cast<Function>(convert.getCallee())->setCallingConv(CallingConv::SPIR_FUNC);
  return from_elements(builder, operation.type, [&](unsigned i) {
    CallInst* call = builder.CreateCall(convert, element_of(builder, x, i));
    call->setCallingConv(CallingConv::SPIR_FUNC);
    return call;
  });
}

/// Inlining into a strictfp function would turn the lane code into constrained intrinsics.
void drop_needless_strictness(Module& module) {
  for (Function& function : module) {
    if (function.hasFnAttribute(Attribute::StrictFP) && !function.isDeclaration() &&
        none_of(instructions(function), IsaPred<ConstrainedFPIntrinsic>)) {
      function.removeFnAttr(Attribute::StrictFP);
    }
  }
}

}  // namespace

void relax_constrained(Job& job) {
  if (!job.for_spirv) return;
  // The Khronos translator makes the same mistake. A module without a triple may be for a CPU too.
  const bool is_only_for_spirv = job.for_spirv_back_end || job.module.getTargetTriple().isSPIR();
  const auto must_go = [&](const IntrinsicInst& call) {
    return is_only_for_spirv &&
           (isa<ConstrainedFPIntrinsic>(call) || call.getIntrinsicID() == Intrinsic::fptrunc_round);
  };
  for (IntrinsicInst* call : collect<IntrinsicInst>(job.module, must_go)) {
    const Operation operation = describe(*call, job);
    IRBuilder<> builder(call);
    Value* plain = operation.rounding == RoundingMode::NearestTiesToEven
                       ? emit_plainly(builder, operation)
                       : convert_directed(builder, operation);
    if (plain != nullptr) {
      replace(*call, plain);
    } else {
      job.problems.push_back(problem_at(
          *call,
          "SPIR-V rounds only conversions up, down or toward zero, and everything else to "
          "nearest even; use round.tonearest"));
    }
  }
  drop_needless_strictness(job.module);
}

}  // namespace anybf16::legalize
