// Finds what cannot be legalized, before anything is changed.

#include <llvm/IR/DebugInfoMetadata.h>
#include <llvm/IR/IntrinsicInst.h>

#include "builtins/builtins.hpp"
#include "ir.hpp"
#include "operation.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// Why something cannot be legalized, and the way out.
using Reason = std::optional<std::string>;

bool is_scalable_bfloat(const Type* type) {
  return isa<ScalableVectorType>(type) && is_bfloat(type);
}

bool is_target_type_of_bfloat(const Type* type) {
  return type->isTargetExtTy() && std::ranges::any_of(type->subtypes(), is_bfloat);
}

class Inspector {
 public:
  explicit Inspector(const Job& job)
      : job_(job), keeps_calls_(job.options.supports != Support::none && !job.for_spirv) {}

  /// `subject` is a type or an instruction.
  template <class Subject>
  Reason unsupported_type(const Subject& subject) {
    if (has_scalable_(subject)) {
      return "a scalable vector of bfloat has no fixed number of elements to rewrite; use a "
             "fixed-length vector";
    }
    if (has_target_type_(subject)) {
      return "a cooperative matrix or other target type of bfloat hides its elements; use one of "
             "float, or plain vectors";
    }
    return std::nullopt;
  }

  Reason inspect(const Instruction& instruction) {
    if (Reason reason = unsupported_type(instruction)) return reason;
    if (const auto operation = as_operation(instruction, job_)) return inspect(*operation);
    if (find_builtin(instruction, job_) != nullptr) return std::nullopt;
    if (instruction.isAtomic() && touches(instruction, is_bfloat)) return atomic(instruction);
    if (const auto* call = dyn_cast<CallBase>(&instruction); call && has_bfloat_(*call)) {
      if (call->isInlineAsm() && !keeps_calls_) {
        return "inline assembly on bfloat cannot be rewritten; give it the bits as an i16";
      }
      if (Reason reason = external(call->getCalledOperand())) return reason;
    }
    for (const Value* operand : instruction.operands()) {
      if (Reason reason = external_on_bfloat(operand)) return reason;
    }
    return std::nullopt;
  }

  Reason external_on_bfloat(const Value* value) {
    const auto* function = dyn_cast<Function>(value);
    if (function == nullptr || !has_bfloat_(function->getFunctionType())) return std::nullopt;
    return external(function);
  }

 private:
  [[nodiscard]] Reason external(const Value* callee) const {
    const auto* function = dyn_cast<Function>(callee);
    if (keeps_calls_ || function == nullptr || !function->isDeclaration()) return std::nullopt;
    return "the external function '" + function->getName().str() +
           "' takes or returns bfloat; link its definition in first, or pass it a float or an i16";
  }

  [[nodiscard]] Reason inspect(const Operation& operation) const {
    if (operation.raises_exceptions) {
      return "bfloat operations cannot raise floating-point exceptions exactly; use "
             "fpexcept.ignore or fpexcept.maytrap";
    }
    if (operation.rounding == RoundingMode::Dynamic) {
      return "bfloat operations cannot follow the dynamic rounding mode; use round.tonearest";
    }
    if (operation.rounding != RoundingMode::NearestTiesToEven &&
        !Instruction::isCast(operation.opcode)) {
      return "only conversions to bfloat can round other than to nearest even; compute in float "
             "and convert with llvm.fptrunc.round";
    }
    if (has_lowering(operation) || is_reduction(operation.intrinsic) || keeps_calls_ ||
        is_masked_access(operation.intrinsic) ||
        (is_permutation(operation.intrinsic) && !job_.for_spirv)) {
      return std::nullopt;
    }
    return Intrinsic::getBaseName(operation.intrinsic).str() +
           " is not supported on bfloat; express it with plain instructions, or on float";
  }

  [[nodiscard]] Reason atomic(const Instruction& instruction) const {
    const auto* update = dyn_cast<AtomicRMWInst>(&instruction);
    const Type* type = update ? update->getType() : getLoadStoreType(&instruction);
    const Align alignment = update ? update->getAlign() : getLoadStoreAlignment(&instruction);
    const std::uint64_t bytes = type->getPrimitiveSizeInBits() / 8;
    if (!job_.for_spirv || (bytes <= 8 && alignment >= bytes)) return std::nullopt;
    return "an atomic operation on bfloat must fit one compare-exchange; use at most 4 elements, "
           "aligned to their total size";
  }

  const Job& job_;
  /// Whether a call on bfloat can be left to the back end. In SPIR-V an external function or an
  /// intrinsic stands for an instruction, which would be invalid on bfloat.
  bool keeps_calls_;
  TypeSearch has_bfloat_{is_bfloat};
  TypeSearch has_scalable_{is_scalable_bfloat};
  TypeSearch has_target_type_{is_target_type_of_bfloat};
};

}  // namespace

Problem problem_at(const Instruction& instruction, std::string message) {
  Problem problem{instruction.getModule()->getSourceFileName(), 0,
                  instruction.getFunction()->getName().str(), std::move(message)};
  if (const DILocation* location = instruction.getDebugLoc()) {
    problem.file = location->getFilename();
    problem.line = location->getLine();
  }
  return problem;
}

void find_problems(Job& job) {
  Inspector inspector(job);
  const auto report = [&](const GlobalValue& global, const Reason& reason) {
    if (!reason) return;
    job.problems.push_back(
        {job.module.getSourceFileName(), 0, "", "'" + global.getName().str() + "': " + *reason});
  };
  for (const GlobalVariable& variable : job.module.globals()) {
    report(variable, inspector.unsupported_type(variable.getValueType()));
  }
  for (const Function& function : job.module) {
    const std::size_t known = job.problems.size();
    for (const Instruction& instruction : instructions(function)) {
      if (const Reason reason = inspector.inspect(instruction)) {
        job.problems.push_back(problem_at(instruction, *reason));
        job.problems.back().instruction = &instruction;
      }
    }
    if (!function.isDeclaration() && job.problems.size() == known) {
      report(function, inspector.unsupported_type(function.getFunctionType()));
    }
    // A table of function pointers has no instruction to blame.
    if (!all_of(function.users(), IsaPred<Instruction>)) {
      report(function, inspector.external_on_bfloat(&function));
    }
  }
}

}  // namespace anybf16::legalize
