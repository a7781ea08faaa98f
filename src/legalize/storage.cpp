// The last stage: what becomes of the bfloat values that are now only stored, moved and bitcast.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>

#include "ir.hpp"
#include "moves.hpp"
#include "operation.hpp"
#include "retyper.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

class BfloatToInteger final : public Retyper {
  Type* replacement(Type* type) override { return is_bfloat(type) ? bits_type(type) : type; }

  Constant* replacement(Constant* constant, Type* type) override {
    return ConstantExpr::getBitCast(constant, type);
  }
};

/// Lets one operation use the bits that the last one made, without a detour through bfloat.
void remove_needless_bitcasts(Module& module) {
  const auto any = [](const BitCastInst&) { return true; };
  for (BitCastInst* cast : collect<BitCastInst>(module, any)) {
    Value* source = cast->getOperand(0);
    const auto* inner = dyn_cast<BitCastInst>(source);
    if (inner != nullptr && is_bfloat(inner->getType())) source = inner->getOperand(0);
    // Unreachable code may use its own result.
    if (source->getType() == cast->getType() && source != cast) replace(*cast, source);
  }
  const auto unused = [](const BitCastInst& cast) { return cast.use_empty(); };
  for (BitCastInst* cast : collect<BitCastInst>(module, unused)) cast->eraseFromParent();
}

/// The same 16 bits, by a route that no optimiser follows: they become the low half of the float
/// 2^23 + bits, and adding a multiple of 2^16 to that is exact and changes only the high half.
/// Unlike a fence or an opaque call, this survives translation to SPIR-V and still vectorises.
///
/// The multiple depends on `serial_number`. Were it the same in both arms of a select or phi,
/// InstCombine would factor the route out, and choose between the bfloat values after all.
Value* disguised(IRBuilder<>& builder, Value* bits, unsigned serial_number) {
  constexpr unsigned multiples = 127;  // The sum must stay below 2^24.
  const double addend = 0x1p16 * (1 + serial_number % multiples);
  Type* type = bits->getType();
  Type* words = type->getWithNewType(builder.getInt32Ty());
  Type* floats = type->getWithNewType(builder.getFloatTy());
  Value* word = builder.CreateZExt(bits, words);
  Value* carrier = builder.CreateBitCast(builder.CreateOr(word, 0x4b000000), floats);
  Value* sum = builder.CreateFAdd(carrier, ConstantFP::get(floats, addend));
  return builder.CreateTrunc(builder.CreateBitCast(sum, words), type);
}

/// x86's back end aborts on a select between vectors of bfloat by one condition, so this gives each
/// element a condition of its own. A select of integers would not do: InstCombine turns it back.
void widen_select_conditions(Module& module) {
  const auto has_one_condition = [](const SelectInst& select) {
    return is_bfloat(select.getType()) && select.getType()->isVectorTy() &&
           !select.getCondition()->getType()->isVectorTy();
  };
  for (SelectInst* select : collect<SelectInst>(module, has_one_condition)) {
    select->setCondition(IRBuilder<>(select).CreateVectorSplat(length_of(select->getType()),
                                                               select->getCondition()));
    select->setMetadata(LLVMContext::MD_prof, nullptr);
  }
}

// InstCombine cannot narrow lane code, whose rounding is integer arithmetic. But where it sees that
// an integer came from a bfloat, it turns masks and tests of the bits into fabs, fneg, copysign and
// fcmp on that bfloat. LLVM's x86 back end, and with it PoCL, can even lose the sign bit.
//
// Where it sees that the result of a select becomes a bfloat, it makes that a select of bfloat, on
// which 32-bit Arm's back end hangs. That is worth a guard on a CPU with Support::storage, where
// only the operands of calls and returns pay for it.
void guard_bitcasts(const Job& job) {
  const bool guards_results = job.options.supports == Support::storage && !job.for_spirv;
  const auto needs_guard = [&](const BitCastInst& cast) {
    return is_bfloat(cast.getSrcTy()) || (guards_results && is_bfloat(cast.getDestTy()));
  };
  unsigned count = 0;
  for (BitCastInst* cast : collect<BitCastInst>(job.module, needs_guard)) {
    IRBuilder<> builder(cast);
    Type* type = is_bfloat(cast->getSrcTy()) ? cast->getSrcTy() : cast->getDestTy();
    Value* bits =
        disguised(builder, builder.CreateBitCast(cast->getOperand(0), bits_type(type)), count++);
    replace(*cast, builder.CreateBitCast(bits, cast->getDestTy()));
  }
}

/// Whether the instruction only moves bfloat values, and should move their bits instead.
bool should_move_bits(const Instruction& instruction, const Job& job) {
  if (!touches(instruction, is_bfloat)) return false;
  // A target that computes on bfloat can move it too, and should not pay for a detour.
  if (job.options.supports == Support::arithmetic) return false;
  if (const auto* call = dyn_cast<IntrinsicInst>(&instruction)) {
    return !call->getType()->isStructTy() &&
           (is_masked_access(call->getIntrinsicID()) || is_permutation(call->getIntrinsicID()));
  }
  if (const auto* phi = dyn_cast<PHINode>(&instruction)) {
    // The result of an invoke has no place for a bitcast between it and the phi.
    return none_of(phi->incoming_values(), IsaPred<InvokeInst, CallBrInst>);
  }
  // SPIR-V's pointers are typed, so its memory keeps the type.
  if (isa<LoadInst, StoreInst>(instruction)) return !job.for_spirv;
  return isa<SelectInst, ShuffleVectorInst, InsertElementInst, ExtractElementInst, FreezeInst>(
      instruction);
}

}  // namespace

void erase_bfloat(Job& job) {
  // One that is left is unused, and may have no counterpart on integers.
  TypeSearch has_bfloat(is_bfloat);
  for (Function& function : make_early_inc_range(job.module)) {
    if (function.isDeclaration() && function.use_empty() && has_bfloat(function.getValueType())) {
      function.eraseFromParent();
    }
  }
  BfloatToInteger().retype(job.module);
  remove_needless_bitcasts(job.module);
}

void confine_bfloat(Job& job) {
  widen_select_conditions(job.module);
  const auto moves = [&](const Instruction& instruction) {
    return should_move_bits(instruction, job);
  };
  for (Instruction* move : collect(job.module, moves)) move_bits(*move);
  remove_needless_bitcasts(job.module);
  guard_bitcasts(job);
}

}  // namespace anybf16::legalize
