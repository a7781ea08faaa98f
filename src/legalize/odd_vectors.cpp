// SPIR-V has vectors of 2, 3, 4, 8 and 16 numbers only. A function that uses another length, or a
// vector of pointers, is made scalar. Where such a vector must stay whole, in memory or in a
// signature, a container of the same size takes its place.

#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/Analysis/Utils/Local.h>
#include <llvm/IR/Dominators.h>
#include <llvm/IR/GetElementPtrTypeIterator.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/PassInstrumentation.h>
#include <llvm/IR/ReplaceConstant.h>
#include <llvm/IR/TypeFinder.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "ir.hpp"
#include "operation.hpp"
#include "retyper.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

constexpr unsigned longest_vector = 16;

/// A scalar for one element, a longer vector for up to 16, and an array of vectors beyond that.
/// LLVM pads a vector to a power of two, so the container is no larger.
class OddVectorToContainer final : public Retyper {
  Type* replacement(Type* type) override {
    if (!is_odd_vector(type)) return type;
    const unsigned length = PowerOf2Ceil(cast<FixedVectorType>(type)->getNumElements());
    if (length == 1) return type->getScalarType();
    Type* piece = FixedVectorType::get(type->getScalarType(), std::min(length, longest_vector));
    return length <= longest_vector ? piece : ArrayType::get(piece, length / longest_vector);
  }

  Constant* replacement(Constant* constant, Type* type) override {
    return slice(constant, type, 0);
  }

  /// The elements of `vector` from `first` on, padded with zeros, as a container or a piece of one.
  static Constant* slice(Constant* vector, Type* type, unsigned first) {
    SmallVector<Constant*> parts;
    if (auto* array = dyn_cast<ArrayType>(type)) {
      for (unsigned i = 0; i < array->getNumElements(); ++i) {
        parts.push_back(slice(vector, array->getElementType(), i * longest_vector));
      }
      return ConstantArray::get(array, parts);
    }
    if (const auto* piece = dyn_cast<FixedVectorType>(type)) {
      for (unsigned i = 0; i < piece->getNumElements(); ++i) {
        parts.push_back(slice(vector, piece->getElementType(), first + i));
      }
      return ConstantVector::get(parts);
    }
    Constant* element = vector->getAggregateElement(first);
    return element != nullptr ? element : Constant::getNullValue(type);
  }
};

/// The index of an extractelement or insertelement, if that is a constant; otherwise null.
const ConstantInt* element_index(const Instruction& instruction) {
  if (!isa<ExtractElementInst, InsertElementInst>(instruction)) return nullptr;
  return dyn_cast<ConstantInt>(instruction.getOperand(instruction.getNumOperands() - 1));
}

/// One vector of a container. If that came out of a larger aggregate, reaches into the aggregate
/// instead: LLVM's SPIR-V back end miscompiles an extractvalue whose result is an array.
Value* piece_of(IRBuilder<>& builder, Value* container, unsigned which) {
  SmallVector<unsigned> path = {which};
  while (auto* outer = dyn_cast<ExtractValueInst>(container)) {
    path.insert(path.begin(), outer->idx_begin(), outer->idx_end());
    container = outer->getAggregateOperand();
  }
  return builder.CreateExtractValue(container, path);
}

/// Rewrites an extractelement or insertelement whose vector has become a scalar or an array.
void mend_element_access(Instruction& access) {
  Value* container = access.getOperand(0);
  if (container->getType()->isVectorTy()) return;
  Value* inserted = isa<InsertElementInst>(access) ? access.getOperand(1) : nullptr;
  if (!container->getType()->isArrayTy()) return replace(access, inserted ? inserted : container);

  IRBuilder<> builder(&access);
  const ConstantInt* index = element_index(access);
  const unsigned which = index->getZExtValue() / longest_vector;
  Value* place = builder.getInt32(index->getZExtValue() % longest_vector);
  Value* piece = piece_of(builder, container, which);
  replace(access, inserted
                      ? builder.CreateInsertValue(
                            container, builder.CreateInsertElement(piece, inserted, place), which)
                      : builder.CreateExtractElement(piece, place));
}

/// The Scalarizer leaves a bitcast between a vector and a scalar alone. SPIR-V is little-endian.
void expand_bitcast(BitCastInst& bitcast) {
  IRBuilder<> builder(&bitcast);
  const bool packs = bitcast.getSrcTy()->isVectorTy();
  auto* vector = cast<FixedVectorType>(packs ? bitcast.getSrcTy() : bitcast.getDestTy());
  if (vector->getNumElements() == 1) {
    return replace(bitcast, from_elements(builder, bitcast.getDestTy(), [&](unsigned) {
                     return builder.CreateBitCast(element_of(builder, bitcast.getOperand(0), 0),
                                                  bitcast.getDestTy()->getScalarType());
                   }));
  }
  const unsigned width = vector->getScalarSizeInBits();
  Type* element = builder.getIntNTy(width);
  Type* whole = builder.getIntNTy(width * vector->getNumElements());

  Value* source =
      packs ? bitcast.getOperand(0) : builder.CreateBitCast(bitcast.getOperand(0), whole);
  Value* result = Constant::getNullValue(packs ? whole : vector);
  for (unsigned i = 0; i < vector->getNumElements(); ++i) {
    if (packs) {
      Value* bits = builder.CreateBitCast(builder.CreateExtractElement(source, i), element);
      result =
          builder.CreateOr(builder.CreateShl(builder.CreateZExt(bits, whole), i * width), result);
    } else {
      Value* bits = builder.CreateTrunc(builder.CreateLShr(source, i * width), element);
      result = builder.CreateInsertElement(
          result, builder.CreateBitCast(bits, vector->getElementType()), i);
    }
  }
  replace(bitcast, builder.CreateBitCast(result, bitcast.getDestTy()));
}

/// The Scalarizer leaves a volatile or atomic access alone, but one element needs no splitting.
void access_sole_element(Instruction& access) {
  IRBuilder<> builder(&access);
  if (auto* store = dyn_cast<StoreInst>(&access)) {
    return store->setOperand(0, element_of(builder, store->getValueOperand(), 0));
  }
  Instruction* scalar = access.clone();
  scalar->mutateType(access.getType()->getScalarType());
  builder.Insert(scalar);
  replace(access, from_elements(builder, access.getType(), [&](unsigned) { return scalar; }));
}

bool indexes_odd_vector(const GetElementPtrInst& address) {
  const Type* outer = nullptr;
  for (auto step = gep_type_begin(address); step != gep_type_end(address); ++step) {
    if (outer != nullptr && is_odd_vector(outer)) return true;
    outer = step.getIndexedType();
  }
  return false;
}

/// An index into a vector would not fit its container, so such addresses count bytes instead.
void address_elements_by_bytes(Module& module) {
  TypeSearch has_odd_vector(is_odd_vector);
  SmallVector<Constant*> variables;
  for (GlobalVariable& variable : module.globals()) {
    if (has_odd_vector(variable.getValueType())) variables.push_back(&variable);
  }
  convertUsersOfConstantsToInstructions(variables);
  for (GetElementPtrInst* address : collect<GetElementPtrInst>(module, indexes_odd_vector)) {
    IRBuilder<> builder(address);
    Value* offset = emitGEPOffset(&builder, module.getDataLayout(), address);
    replace(*address, builder.CreatePtrAdd(address->getPointerOperand(), offset));
  }
}

bool touches_odd_vector(const Instruction& instruction) {
  return touches(instruction, is_odd_vector);
}

void prepare_for_scalarizer(Module& module) {
  for (Instruction* instruction : collect(module, touches_odd_vector)) {
    if (auto* bitcast = dyn_cast<BitCastInst>(instruction)) {
      const bool has_scalar =
          touches(*bitcast, [](const Type* type) { return !type->isVectorTy(); });
      const std::uint64_t size = bitcast->getType()->getPrimitiveSizeInBits();
      if (has_scalar && isPowerOf2_64(size) && size <= 64) expand_bitcast(*bitcast);
    } else if (isa<LoadInst, StoreInst>(instruction)) {
      if (length_of(getLoadStoreType(instruction)) == 1) access_sole_element(*instruction);
    } else if (const auto* call = dyn_cast<IntrinsicInst>(instruction)) {
      if (is_reduction(call->getIntrinsicID())) expand_reduction(*instruction);
    } else if (const ConstantInt* index = element_index(*instruction)) {
      // An index past the end means poison, and would crash the Scalarizer.
      const auto* vector = cast<FixedVectorType>(instruction->getOperand(0)->getType());
      if (index->uge(vector->getNumElements())) {
        replace(*instruction, PoisonValue::get(instruction->getType()));
      }
    }
  }
}

void scalarize(Module& module) {
  FunctionAnalysisManager analyses;
  analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  analyses.registerPass([] { return DominatorTreeAnalysis(); });
  analyses.registerPass([] { return TargetIRAnalysis(); });
  for (Function& function : module) {
    if (none_of(instructions(function), touches_odd_vector)) continue;
    // The Scalarizer visits only the blocks that it can reach.
    EliminateUnreachableBlocks(function);
    ScalarizerPass({.ScalarizeLoadStore = true}).run(function, analyses);
  }
  for (Function& function : make_early_inc_range(module)) {
    if (function.isIntrinsic() && function.use_empty()) function.eraseFromParent();
  }
}

/// Whether the instruction means the same with a container in place of the vector.
bool accepts_container(const Instruction& instruction) {
  return element_index(instruction) != nullptr ||
         (isa<CallBase, ReturnInst, ExtractValueInst, InsertValueInst, FreezeInst>(instruction) &&
          !isa<IntrinsicInst>(instruction));
}

/// Without a target's limits to go by, LLVM's vectorisers would make vectors of 32 again.
void forbid_vectorising(Module& module) {
  const auto on_bfloat = [](const Instruction& instruction) {
    return touches(instruction, is_bfloat);
  };
  for (Function& function : module) {
    if (any_of(instructions(function), on_bfloat)) function.addFnAttr(Attribute::NoImplicitFloat);
  }
}

/// Vectors of pointers count because they are what a gather or scatter of bfloat leaves behind.
bool is_odd_bfloat_or_pointer_vector(const Type* type) {
  return is_odd_vector(type) && (is_bfloat(type) || type->isPtrOrPtrVectorTy());
}

bool uses_type(Module& module, TypeSearch search) {
  const auto in_global = [&](const GlobalValue& global) { return search(global.getValueType()); };
  return any_of(module.global_values(), in_global) || !collect(module, search).empty();
}

/// An array of vectors is less aligned than one long vector, which can move it within a struct.
void check_layouts(Job& job, Retyper& retyper) {
  const DataLayout& layout = job.module.getDataLayout();
  TypeFinder structs;
  structs.run(job.module, /*onlyNamed=*/false);
  for (StructType* type : structs) {
    if (!type->isSized()) continue;
    // Remapping hands the name on to the new type.
    std::string name;
    raw_string_ostream stream(name);
    type->print(stream, /*IsForDebug=*/false, /*NoDetails=*/true);
    const StructLayout& before = *layout.getStructLayout(type);
    const StructLayout& after = *layout.getStructLayout(cast<StructType>(retyper.remapType(type)));
    if (before.getSizeInBytes() == after.getSizeInBytes() &&
        before.getMemberOffsets() == after.getMemberOffsets()) {
      continue;
    }
    job.problems.push_back({job.module.getSourceFileName(), 0, "",
                            "the layout of " + name +
                                " depends on the alignment of a vector of more than 16 elements, "
                                "which SPIR-V lacks; pad the struct explicitly, or use an array"});
  }
}

}  // namespace

void split_odd_vectors(Job& job) {
  Module& module = job.module;
  if (!job.for_spirv) return;
  forbid_vectorising(module);
  const auto must_go = job.for_spirv_back_end ? is_odd_vector : is_odd_bfloat_or_pointer_vector;
  if (!uses_type(module, TypeSearch(must_go))) return;
  address_elements_by_bytes(module);
  prepare_for_scalarizer(module);
  scalarize(module);

  const std::vector<Instruction*> remaining = collect(module, touches_odd_vector);
  for (const Instruction* instruction : remaining) {
    if (accepts_container(*instruction)) continue;
    job.problems.push_back(problem_at(
        *instruction, std::string("this ") + instruction->getOpcodeName() +
                          " cannot be split, and SPIR-V lacks its vector's type; use 2, 3, 4, 8 "
                          "or 16 numbers"));
  }
  OddVectorToContainer retyper;
  check_layouts(job, retyper);
  if (!job.problems.empty()) return;

  retyper.retype(module);
  for (Instruction* instruction : remaining) {
    if (element_index(*instruction) != nullptr) mend_element_access(*instruction);
  }
  const auto unused = [](const ExtractValueInst& part) { return part.use_empty(); };
  for (ExtractValueInst* part : collect<ExtractValueInst>(module, unused)) part->eraseFromParent();
}

}  // namespace anybf16::legalize
