#pragma once

// Small questions about IR, and small edits of it, that several stages share.

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/Module.h>

#include <algorithm>
#include <vector>

namespace anybf16::legalize {

/// True for `bfloat` and vectors of it.
inline bool is_bfloat(const llvm::Type* type) { return type->getScalarType()->isBFloatTy(); }

/// The integer type, or vector of them, with the bits of a type for which is_bfloat holds.
inline llvm::Type* bits_type(const llvm::Type* type) {
  return type->getWithNewType(llvm::Type::getInt16Ty(type->getContext()));
}

/// 1 for a scalar.
inline unsigned length_of(const llvm::Type* type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector != nullptr ? vector->getNumElements() : 1;
}

/// Element `i` of a vector. A scalar is its own only element.
inline llvm::Value* element_of(llvm::IRBuilderBase& builder, llvm::Value* value, unsigned i) {
  if (!value->getType()->isVectorTy()) return value;
  return builder.CreateExtractElement(value, builder.getInt32(i));
}

/// A scalar or vector of type `type`, whose elements come from `element(i)`.
inline llvm::Value* from_elements(llvm::IRBuilderBase& builder, llvm::Type* type,
                                  llvm::function_ref<llvm::Value*(unsigned)> element) {
  if (!type->isVectorTy()) return element(0);
  llvm::Value* result = llvm::PoisonValue::get(type);
  for (unsigned i = 0; i < length_of(type); ++i) {
    result = builder.CreateInsertElement(result, element(i), builder.getInt32(i));
  }
  return result;
}

/// True for a vector that SPIR-V lacks: one of pointers, or of an unusual length.
inline bool is_odd_vector(const llvm::Type* type) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(type);
  return vector != nullptr &&
         (vector->isPtrOrPtrVectorTy() ||
          !llvm::is_contained({2U, 3U, 4U, 8U, 16U}, vector->getNumElements()));
}

/// Whether `predicate` holds for the type of the result or of an operand.
template <class Predicate>
bool touches(const llvm::Instruction& instruction, Predicate&& predicate) {
  return predicate(instruction.getType()) ||
         std::ranges::any_of(instruction.operands(),
                             [&](const llvm::Use& use) { return predicate(use->getType()); });
}

/// Looks for a kind of type inside other types. Remembers its answers, since structs can be large.
class TypeSearch {
 public:
  explicit TypeSearch(bool (*is_wanted)(const llvm::Type*)) : is_wanted_(is_wanted) {}

  bool operator()(const llvm::Type* type) {
    if (type->getNumContainedTypes() == 0) return is_wanted_(type);
    if (const auto known = answers_.find(type); known != answers_.end()) return known->second;
    const bool found = is_wanted_(type) || std::ranges::any_of(type->subtypes(), std::ref(*this));
    answers_[type] = found;
    return found;
  }

  /// Also looks at the type of memory that the instruction allocates or indexes.
  bool operator()(const llvm::Instruction& instruction) {
    if (const auto* slot = llvm::dyn_cast<llvm::AllocaInst>(&instruction)) {
      return (*this)(slot->getAllocatedType());
    }
    if (const auto* address = llvm::dyn_cast<llvm::GetElementPtrInst>(&instruction)) {
      if ((*this)(address->getSourceElementType())) return true;
    }
    return touches(instruction, *this);
  }

 private:
  bool (*is_wanted_)(const llvm::Type*);
  llvm::DenseMap<const llvm::Type*, bool> answers_;
};

/// The instructions of one kind that satisfy `predicate`, as a list that survives their rewriting.
template <class Kind = llvm::Instruction, class Predicate>
std::vector<Kind*> collect(llvm::Module& module, Predicate&& predicate) {
  std::vector<Kind*> found;
  for (llvm::Function& function : module) {
    for (llvm::Instruction& instruction : llvm::instructions(function)) {
      auto* candidate = llvm::dyn_cast<Kind>(&instruction);
      if (candidate != nullptr && predicate(*candidate)) found.push_back(candidate);
    }
  }
  return found;
}

/// Removes what is valid only on a floating-point result, before that result changes its type.
inline void drop_float_annotations(llvm::Instruction& instruction) {
  if (llvm::isa<llvm::FPMathOperator>(instruction))
    instruction.copyFastMathFlags(llvm::FastMathFlags());
  instruction.setMetadata(llvm::LLVMContext::MD_fpmath, nullptr);
  if (llvm::isa<llvm::LoadInst>(instruction)) instruction.setMetadata("nofpclass", nullptr);
}

/// Puts `value` in the place of `instruction`, and drops a declaration that nothing calls any more.
inline void replace(llvm::Instruction& instruction, llvm::Value* value) {
  auto* call = llvm::dyn_cast<llvm::CallInst>(&instruction);
  llvm::Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  if (!instruction.getType()->isVoidTy()) {
    if (llvm::isa<llvm::Instruction>(value) && !value->hasName()) value->takeName(&instruction);
    instruction.replaceAllUsesWith(value);
  }
  instruction.eraseFromParent();
  if (callee != nullptr && callee->isDeclaration() && callee->use_empty())
    callee->eraseFromParent();
}

}  // namespace anybf16::legalize
