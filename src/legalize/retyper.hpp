#pragma once

#include <llvm/IR/Module.h>
#include <llvm/Transforms/Utils/ValueMapper.h>

namespace anybf16::legalize {

/// Swaps some types for others of the same size, wherever they occur in a module: in aggregates,
/// constants, globals, signatures, attributes, instructions and metadata. A subclass says which.
class Retyper : private llvm::ValueMapTypeRemapper, private llvm::ValueMaterializer {
 public:
  /// Each instruction keeps its opcode, so the caller must mend those that no longer make sense.
  void retype(llvm::Module& module);

  llvm::Type* remapType(llvm::Type* type) final;

 protected:
  ~Retyper() override = default;

  /// The stand-in for a scalar or vector type; the type itself if it stays.
  virtual llvm::Type* replacement(llvm::Type* type) = 0;
  /// A constant of a type that is replaced, as a constant of the stand-in `type`.
  virtual llvm::Constant* replacement(llvm::Constant* constant, llvm::Type* type) = 0;

 private:
  llvm::Value* materialize(llvm::Value* value) final;

  llvm::Type* rebuild(llvm::Type* type);
  llvm::Constant* remap_constant(llvm::Constant* constant);
  llvm::AttributeList remap_attributes(llvm::AttributeList attributes, llvm::FunctionType* type);
  void retype_variable(llvm::GlobalVariable& variable);
  void retype_alias(llvm::GlobalAlias& alias);
  void retype_signature(llvm::Function& function);
  void retype_body(llvm::Function& function, llvm::ValueMapper& mapper);

  llvm::DenseMap<llvm::Type*, llvm::Type*> types_;
};

}  // namespace anybf16::legalize
