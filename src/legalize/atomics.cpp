// Turns atomic operations on bfloat into atomic operations on an integer word.

#include "atomics.hpp"

#include <llvm/Transforms/Utils/LowerAtomic.h>

#include "ir.hpp"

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
  Value* update(NewValue new_value) {
    LoadInst* guess = builder_.CreateAlignedLoad(word_, address_, alignment_);
    guess->setAtomic(AtomicOrdering::Monotonic, scope_);
    BasicBlock* before = builder_.GetInsertBlock();
    BasicBlock* after = before->splitBasicBlock(builder_.GetInsertPoint(), "atomic.done");
    auto* loop = BasicBlock::Create(before->getContext(), "atomic.try", before->getParent(), after);
    before->getTerminator()->setSuccessor(0, loop);

    builder_.SetInsertPoint(loop);
    PHINode* expected = builder_.CreatePHI(word_, 2);
    Value* old = extract(expected);
    Value* desired = insert(expected, new_value(builder_, old));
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

}  // namespace

Value* expand_update(AtomicRMWInst& update, const Job& job, NewValue new_value) {
  Value* old = AtomicAccess(update, update.getType(), job.for_spirv).update(new_value);
  replace(update, old);
  return old;
}

void expand_atomics(Job& job) {
  const auto is_atomic_on_bfloat = [](const Instruction& instruction) {
    return instruction.isAtomic() && touches(instruction, is_bfloat);
  };
  for (Instruction* atomic : collect(job.module, is_atomic_on_bfloat)) {
    if (auto* update = dyn_cast<AtomicRMWInst>(atomic)) {
      expand_update(*update, job, [&](IRBuilder<>& builder, Value* old) {
        return buildAtomicRMWValue(update->getOperation(), builder, old, update->getValOperand());
      });
    } else if (!job.for_spirv) {
      continue;  // Every other back end can load and store 16 bits atomically.
    } else if (auto* load = dyn_cast<LoadInst>(atomic)) {
      replace(*load, AtomicAccess(*load, load->getType(), true).load());
    } else {
      auto* store = cast<StoreInst>(atomic);
      Value* value = store->getValueOperand();
      AtomicAccess(*store, value->getType(), true).update([&](IRBuilder<>&, Value*) {
        return value;
      });
      store->eraseFromParent();
    }
  }
}

}  // namespace anybf16::legalize
