#include "retyper.hpp"

#include <llvm/IR/AttributeMask.h>
#include <llvm/IR/Constants.h>
#include <llvm/IR/Intrinsics.h>
#include <llvm/IR/Operator.h>

#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// With opaque pointers a global's users do not mind that its value type has changed.
void supersede(GlobalValue& old, GlobalValue& replacement) {
  replacement.takeName(&old);
  old.replaceAllUsesWith(&replacement);
  old.eraseFromParent();
}

}  // namespace

Type* Retyper::remapType(Type* type) {
  if (Type* known = types_.lookup(type)) return known;
  Type* result = isa<StructType, ArrayType, FunctionType>(type) ? rebuild(type) : replacement(type);
  types_[type] = result;
  return result;
}

Type* Retyper::rebuild(Type* type) {
  SmallVector<Type*> parts;
  for (Type* part : type->subtypes()) parts.push_back(remapType(part));
  if (type->subtypes() == ArrayRef(parts)) return type;
  if (type->isArrayTy()) return ArrayType::get(parts[0], type->getArrayNumElements());
  if (type->isFunctionTy()) {
    return FunctionType::get(parts[0], ArrayRef(parts).drop_front(), type->isFunctionVarArg());
  }
  auto* structure = cast<StructType>(type);
  if (structure->isLiteral()) {
    return StructType::get(type->getContext(), parts, structure->isPacked());
  }
  const std::string name = structure->getName().str();
  structure->setName("");
  return StructType::create(parts, name, structure->isPacked());
}

Constant* Retyper::remap_constant(Constant* constant) {
  if (isa<GlobalValue>(constant)) return constant;
  Type* type = remapType(constant->getType());
  const bool changes = type != constant->getType();
  if (changes && isa<PoisonValue>(constant)) return PoisonValue::get(type);
  if (changes && isa<UndefValue>(constant)) return UndefValue::get(type);
  if (changes && constant->isNullValue()) return Constant::getNullValue(type);
  if (changes && !constant->getType()->isAggregateType()) return replacement(constant, type);
  if (const auto* data = dyn_cast<ConstantDataArray>(constant); data && changes) {
    return ConstantDataArray::getRaw(data->getRawDataValues(), data->getNumElements(),
                                     type->getArrayElementType());
  }
  if (!isa<ConstantAggregate, ConstantExpr>(constant)) return constant;

  SmallVector<Constant*> parts;
  for (Value* part : constant->operands()) parts.push_back(remap_constant(cast<Constant>(part)));
  if (auto* expression = dyn_cast<ConstantExpr>(constant)) {
    const auto* address = dyn_cast<GEPOperator>(expression);
    Type* indexed = address ? remapType(address->getSourceElementType()) : nullptr;
    // getWithOperands would overlook a change to the indexed type alone.
    return address
               ? ConstantExpr::getGetElementPtr(indexed, parts[0], ArrayRef(parts).drop_front(),
                                                address->getNoWrapFlags(), address->getInRange())
               : expression->getWithOperands(parts);
  }
  if (auto* array = dyn_cast<ArrayType>(type)) return ConstantArray::get(array, parts);
  if (auto* structure = dyn_cast<StructType>(type)) return ConstantStruct::get(structure, parts);
  return ConstantVector::get(parts);
}

Value* Retyper::materialize(Value* value) {
  auto* constant = dyn_cast<Constant>(value);
  return constant != nullptr ? remap_constant(constant) : nullptr;
}

/// Retypes byval and its like, and drops what does not suit the new types, such as nofpclass.
AttributeList Retyper::remap_attributes(AttributeList attributes, FunctionType* type) {
  LLVMContext& context = type->getContext();
  for (const unsigned index : attributes.indexes()) {
    const AttributeSet set = attributes.getAttributes(index);
    for (const Attribute attribute : set) {
      if (!attribute.isTypeAttribute()) continue;
      attributes = attributes.replaceAttributeTypeAtIndex(context, index, attribute.getKindAsEnum(),
                                                          remapType(attribute.getValueAsType()));
    }
    // The result and the parameters have the same numbers as attributes and as contained types.
    if (index < type->getNumContainedTypes()) {
      const AttributeMask unsuited =
          AttributeFuncs::typeIncompatible(type->getContainedType(index), set);
      attributes = attributes.removeAttributesAtIndex(context, index, unsuited);
    }
  }
  return attributes;
}

void Retyper::retype_variable(GlobalVariable& variable) {
  const bool is_defined = variable.hasInitializer();
  Type* type = remapType(variable.getValueType());
  if (type != variable.getValueType() && !variable.getAlign()) {
    variable.setAlignment(variable.getDataLayout().getABITypeAlign(variable.getValueType()));
  }
  // This is the only way to change a variable's type in place, even that of a declaration.
  variable.replaceInitializer(is_defined ? remap_constant(variable.getInitializer())
                                         : PoisonValue::get(type));
  if (!is_defined) variable.setInitializer(nullptr);
}

void Retyper::retype_alias(GlobalAlias& alias) {
  alias.setAliasee(remap_constant(alias.getAliasee()));
  Type* type = remapType(alias.getValueType());
  if (type == alias.getValueType()) return;
  GlobalAlias* replacement = GlobalAlias::create(type, alias.getAddressSpace(), alias.getLinkage(),
                                                 "", alias.getAliasee(), alias.getParent());
  replacement->copyAttributesFrom(&alias);
  supersede(alias, *replacement);
}

void Retyper::retype_signature(Function& function) {
  auto* type = cast<FunctionType>(remapType(function.getFunctionType()));
  function.setAttributes(remap_attributes(function.getAttributes(), type));
  if (type == function.getFunctionType()) return;

  Function* replacement = Function::Create(type, function.getLinkage(), function.getAddressSpace());
  function.getParent()->getFunctionList().insert(function.getIterator(), replacement);
  replacement->copyAttributesFrom(&function);
  replacement->setComdat(function.getComdat());
  replacement->copyMetadata(&function, 0);
  replacement->splice(replacement->begin(), &function);
  for (auto [old, argument] : zip(function.args(), replacement->args())) {
    argument.takeName(&old);
    old.mutateType(argument.getType());
    old.replaceAllUsesWith(&argument);
  }
  supersede(function, *replacement);
  // An intrinsic's name spells out its types.
  replacement->updateAfterNameChange();
  if (const auto renamed = Intrinsic::remangleIntrinsicFunction(replacement)) {
    replacement->replaceAllUsesWith(*renamed);
    replacement->eraseFromParent();
  }
}

void Retyper::retype_body(Function& function, ValueMapper& mapper) {
  for (Instruction& instruction : instructions(function)) {
    if (remapType(instruction.getType()) != instruction.getType())
      drop_float_annotations(instruction);
    mapper.remapInstruction(instruction);
    mapper.remapDbgRecordRange(function.getParent(), instruction.getDbgRecordRange());
    if (auto* call = dyn_cast<CallBase>(&instruction)) {
      call->setAttributes(remap_attributes(call->getAttributes(), call->getFunctionType()));
    }
  }
}

void Retyper::retype(Module& module) {
  for (GlobalVariable& variable : module.globals()) retype_variable(variable);
  for (GlobalAlias& alias : make_early_inc_range(module.aliases())) retype_alias(alias);
  for (Function& function : make_early_inc_range(module)) retype_signature(function);

  // Instructions and distinct metadata change in place, so the map stays empty of them.
  ValueToValueMapTy map;
  ValueMapper mapper(map, RF_IgnoreMissingLocals | RF_ReuseAndMutateDistinctMDs, this, this);
  for (Function& function : module) retype_body(function, mapper);
  for (GlobalObject& global : module.global_objects()) mapper.remapGlobalObjectMetadata(global);
  for (NamedMDNode& list : module.named_metadata()) {
    for (unsigned i = 0; i < list.getNumOperands(); ++i) {
      list.setOperand(i, mapper.mapMDNode(*list.getOperand(i)));
    }
  }
}

}  // namespace anybf16::legalize
