#include "peepholes.hpp"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/PatternMatch.h>
#include <llvm/Transforms/Utils/Local.h>

#include "ir.hpp"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace anybf16::legalize {
namespace {

// Each of these returns a replacement for the test, or null.

/// Lane code finds NaN by the bits, which is two instructions. An unordered comparison is one, and
/// that makes an axpy a tenth faster.
Value* nan_test_as_comparison(ICmpInst& test) {
  Instruction* x = nullptr;
  const auto magnitude = m_And(m_BitCast(m_Instruction(x)), m_SpecificInt(0x7fffffff));
  if (!match(&test, m_SpecificICmp(ICmpInst::ICMP_UGT, magnitude, m_SpecificInt(0x7f800000)))) {
    return nullptr;
  }
  return IRBuilder<>(&test).CreateFCmpUNO(x, x);
}

/// Rewrites `a + b < a` as logic on the top bits. LLVM's back end would turn the comparison into
/// OpIAddCarry, which PoCL cannot link.
Value* carry_as_logic(ICmpInst& test) {
  Value* a = nullptr;
  Value* b = nullptr;
  Value* sum = nullptr;
  if (!match(&test, m_UAddWithOverflow(m_Value(a), m_Value(b), m_Value(sum)))) return nullptr;
  if (!isa<AddOperator>(sum)) return nullptr;
  IRBuilder<> builder(&test);
  Value* both = builder.CreateAnd(a, b);
  Value* either = builder.CreateOr(a, b);
  Value* lost = builder.CreateAnd(either, builder.CreateNot(sum));
  return builder.CreateIsNeg(builder.CreateOr(both, lost));
}

}  // namespace

void apply_peepholes(Function& function, bool for_spirv) {
  SmallVector<WeakTrackingVH> replaced;
  for (Instruction& instruction : instructions(function)) {
    auto* test = dyn_cast<ICmpInst>(&instruction);
    if (test == nullptr) continue;
    Value* better = nan_test_as_comparison(*test);
    if (better == nullptr && for_spirv) better = carry_as_logic(*test);
    if (better == nullptr) continue;
    test->replaceAllUsesWith(better);
    replaced.emplace_back(test);
  }
  RecursivelyDeleteTriviallyDeadInstructions(replaced);
}

}  // namespace anybf16::legalize
