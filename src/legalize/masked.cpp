// SPIR-V has no masked access to memory, so each element gets a branch and an access of its own.

#include <llvm/Analysis/TargetTransformInfoImpl.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h>

#include "ir.hpp"
#include "moves.hpp"
#include "operation.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// For a target whose branches diverge, LLVM's pass reads a mask element by element. For any other
/// it casts the mask to an integer, which SPIR-V cannot do.
class DivergentTarget final : public TargetTransformInfoImplBase {
 public:
  explicit DivergentTarget(const DataLayout& layout) : TargetTransformInfoImplBase(layout) {}

  bool hasBranchDivergence(const Function* /*function*/) const override { return true; }
};

TargetTransformInfo divergent_target(const Function& function) {
  return TargetTransformInfo(std::make_unique<DivergentTarget>(function.getDataLayout()));
}

/// Keeps bfloat values from crossing the new branches, where PoCL would quiet a signalling NaN.
void access_memory_as_bits(Function& function) {
  // Logical SPIR-V cannot cast a pointer.
  if (function.getParent()->getTargetTriple().isSPIRVLogical()) return;
  for (Instruction& access : instructions(function)) {
    if (isa<LoadInst, StoreInst>(access) && !access.isAtomic() && touches(access, is_bfloat)) {
      move_bits(access);
    }
  }
}

}  // namespace

void expand_masked_accesses(Job& job) {
  if (!job.for_spirv) return;
  const auto must_go = [&](const Instruction& instruction) {
    const auto* call = dyn_cast<IntrinsicInst>(&instruction);
    return call != nullptr && is_masked_access(call->getIntrinsicID()) &&
           (job.for_spirv_back_end || touches(*call, is_bfloat));
  };
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return TargetIRAnalysis(divergent_target); });
  for (Function& function : job.module) {
    if (any_of(instructions(function), must_go)) {
      ScalarizeMaskedMemIntrinPass().run(function, analyses);
      access_memory_as_bits(function);
    }
  }
  for (Function& function : make_early_inc_range(job.module)) {
    if (function.isIntrinsic() && is_masked_access(function.getIntrinsicID()) &&
        function.use_empty()) {
      function.eraseFromParent();
    }
  }
}

}  // namespace anybf16::legalize
