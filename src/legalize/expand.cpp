// Atomics and reductions: operations that are made of simpler ones on bfloat.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/NoFolder.h>
#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "ir.hpp"
#include "operation.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// One atomic access, seen as an access to the integer word that holds its value.
class AtomicAccess {
 public:
  /// `Access` is a load, a store or an atomicrmw of a value of type `type`.
  template <class Access>
  AtomicAccess(Access& access, Type* type, bool needs_32_bits)
      : builder_(&access),
        type_(type),
        bits_(builder_.getIntNTy(type->getPrimitiveSizeInBits())),
        word_(needs_32_bits && bits_->getBitWidth() < 32 ? builder_.getInt32Ty() : bits_),
        address_(access.getPointerOperand()),
        alignment_(access.getAlign()),
        // An atomicrmw or cmpxchg cannot be `unordered`.
        ordering_(getMergedAtomicOrdering(access.getOrdering(), AtomicOrdering::Monotonic)),
        scope_(access.getSyncScopeID()),
        is_volatile_(access.isVolatile()) {
    if (word_ != bits_) locate_in_word(access.getDataLayout());
  }

  /// LLVM's SPIR-V back end turns an atomic load into a plain one, so this is an update by nothing.
  Value* load() {
    AtomicRMWInst* word = builder_.CreateAtomicRMW(
        AtomicRMWInst::Or, address_, ConstantInt::get(word_, 0), alignment_, ordering_, scope_);
    word->setVolatile(is_volatile_);
    return extract(word);
  }

  /// Emits a compare-exchange loop, and returns the value that was replaced.
  Value* update(AtomicRMWInst::BinOp operation, Value* operand) {
    LoadInst* guess = builder_.CreateAlignedLoad(word_, address_, alignment_);
    guess->setAtomic(AtomicOrdering::Monotonic, scope_);
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* after = before->splitBasicBlock(builder_.GetInsertPoint(), "atomic.done");
    auto* loop = BasicBlock::Create(before->getContext(), "atomic.try", before->getParent(), after);
    before->getTerminator()->setSuccessor(0, loop);

    builder_.SetInsertPoint(loop);
    PHINode* expected = builder_.CreatePHI(word_, 2);
    Value* old = extract(expected);
    Value* desired = insert(expected, buildAtomicRMWValue(operation, builder_, old, operand));
    AtomicCmpXchgInst* exchange = builder_.CreateAtomicCmpXchg(
        address_, expected, desired, alignment_, ordering_,
        AtomicCmpXchgInst::getStrongestFailureOrdering(ordering_), scope_);
    exchange->setVolatile(is_volatile_);
    expected->addIncoming(guess, before);
    expected->addIncoming(builder_.CreateExtractValue(exchange, 0), loop);
    builder_.CreateCondBr(builder_.CreateExtractValue(exchange, 1), after, loop);
    return old;
  }

 private:
  /// Steps back to the aligned word by indexing, since an inttoptr would lose the pointer's origin.
  void locate_in_word(const DataLayout& layout) {
    Value* number = builder_.CreatePtrToInt(address_, layout.getIndexType(address_->getType()));
    Value* offset = builder_.CreateAnd(number, 2);
    address_ = builder_.CreatePtrAdd(address_, builder_.CreateNeg(offset));
    alignment_ = Align(4);
    shift_ = builder_.CreateShl(builder_.CreateZExtOrTrunc(offset, word_), 3);
    if (layout.isBigEndian()) shift_ = builder_.CreateXor(shift_, 16);
  }

  Value* extract(Value* word) {
    if (shift_ != nullptr) word = builder_.CreateTrunc(builder_.CreateLShr(word, shift_), bits_);
    return builder_.CreateBitCast(word, type_);
  }

  Value* insert(Value* word, Value* value) {
    Value* bits = builder_.CreateBitCast(value, bits_);
    if (shift_ == nullptr) return bits;
    Value* field = builder_.CreateShl(ConstantInt::get(word_, 0xffff), shift_);
    return builder_.CreateOr(builder_.CreateAnd(word, builder_.CreateNot(field)),
                             builder_.CreateShl(builder_.CreateZExt(bits, word_), shift_));
  }

  IRBuilder<> builder_;
  Type* type_;
  IntegerType* bits_;
  IntegerType* word_;
  Value* address_;
  Value* shift_ = nullptr;  ///< Where the value starts in the word, if it is not the whole word.
  Align alignment_;
  AtomicOrdering ordering_;
  SyncScope::ID scope_;
  bool is_volatile_;
};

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
      // For the result of comparing two bfloat vectors of odd length.
      {Intrinsic::vector_reduce_and, Instruction::And},
      {Intrinsic::vector_reduce_or, Instruction::Or},
      {Intrinsic::vector_reduce_add, Instruction::Add},
  };
  const Step* step = std::ranges::find(steps, reduction, &Step::reduction);
  return step == std::end(steps) ? nullptr : step;
}

}  // namespace

void expand_atomics(Job& job) {
  const auto is_atomic_on_bfloat = [](const Instruction& instruction) {
    return instruction.isAtomic() && touches(instruction, is_bfloat);
  };
  for (Instruction* atomic : collect(job.module, is_atomic_on_bfloat)) {
    if (auto* update = dyn_cast<AtomicRMWInst>(atomic)) {
      AtomicAccess access(*update, update->getType(), job.for_spirv);
      replace(*update, access.update(update->getOperation(), update->getValOperand()));
    } else if (!job.for_spirv) {
      continue;  // Every other back end can load and store 16 bits atomically.
    } else if (auto* load = dyn_cast<LoadInst>(atomic)) {
      replace(*load, AtomicAccess(*load, load->getType(), true).load());
    } else {
      auto* store = cast<StoreInst>(atomic);
      Value* value = store->getValueOperand();
      AtomicAccess(*store, value->getType(), true).update(AtomicRMWInst::Xchg, value);
      store->eraseFromParent();
    }
  }
}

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
