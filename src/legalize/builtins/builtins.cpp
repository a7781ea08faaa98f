// Recognises a built-in by its name and by the types of the call. The mangled types are ignored,
// since front ends spell bfloat in several ways.

#include "builtins/builtins.hpp"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// "dot" for _Z3dotDv4_DF16bS_. Empty for a name that cannot be a built-in's.
StringRef demangled_name(const Function& function) {
  StringRef name = function.getName();
  if (name.starts_with("__spirv_")) return name;
  std::size_t length = 0;
  if (!name.consume_front("_Z") || name.consumeInteger(10, length)) return {};
  return name.take_front(length);
}

/// The name under which the tables list a built-in.
StringRef table_name(StringRef name) {
  name.consume_front("__spirv_ocl_");
  name = name.split("_R").first.rtrim('_');  // The postfix that spells the result's type.
  for (const char* postfix : {"_rte", "_rtz", "_rtp", "_rtn", "_sat", "_explicit"}) {
    name.consume_back(postfix);
  }
  static const Regex conversion("^convert_u?(char|short|int|long|float|double)(2|3|4|8|16)?$");
  if (conversion.match(name))
    return name.starts_with("convert_u") ? "convert_unsigned" : "convert_signed";
  static const Regex vector_access("^v(load|store)(2|3|4|8|16)$");
  if (vector_access.match(name)) return name.starts_with("vload") ? "vloadn" : "vstoren";
  // These may be less accurate than the plain functions, but need not be.
  static const Regex approximation("^(native|half)_(sin|cos|tan|r?sqrt|powr|(exp|log)(2|10)?)$");
  return approximation.match(name) ? name.split('_').second : name;
}

/// The call's first vector type, starting with the result; or else a scalar type.
Type* shape_of(const CallInst& call) {
  const ArrayRef<Type*> types = call.getFunctionType()->subtypes();
  const auto* vector = find_if(types, IsaPred<VectorType>);
  return vector != types.end() ? *vector : Type::getBFloatTy(call.getContext());
}

bool may_be_widened(char letter) { return letter == 'B' || letter == 'E'; }

bool has_element_type(char letter, const Type* element) {
  switch (toLower(letter)) {
    case 'b':
    case 'x': return element->isBFloatTy();
    case 'f': return element->isFloatTy() || element->isDoubleTy();
    case 'i': return element->isIntegerTy();
    case 'e': return element->isIntegerTy(32);
    case 'p': return element->isPointerTy();
    default: return element->isVoidTy();
  }
}

bool fits(char letter, Type* type, const Type* shape) {
  if (!has_element_type(letter, type->getScalarType())) return false;
  if (isUpper(letter)) return type == shape->getWithNewType(type->getScalarType());
  return type->isVectorTy() == (letter == 'x');
}

/// The letters of a signature's arguments, required or not.
std::string argument_letters(const Builtin& builtin) {
  const auto [required, optional] = builtin.signature.split(':').second.split('?');
  return (required + optional).str();
}

bool has_signature(const CallInst& call, const Builtin& builtin) {
  const std::size_t required = builtin.signature.split(':').second.split('?').first.size();
  const std::string letters = argument_letters(builtin);
  if (call.arg_size() < required || call.arg_size() > letters.size()) return false;
  const Type* shape = shape_of(call);
  for (const auto [argument, letter] : zip(call.args(), letters)) {
    Type* type = argument->getType();
    if (!fits(letter, type, may_be_widened(letter) && !type->isVectorTy() ? type : shape)) {
      return false;
    }
  }
  return fits(builtin.signature.front(), call.getType(), shape);
}

/// Elsewhere these names may be the program's own functions, or the target's library has them.
bool needs_builtins(const Job& job) {
  return job.for_spirv || (job.options.supports == Support::none &&
                           job.module.getNamedMetadata("opencl.ocl.version") != nullptr);
}

}  // namespace

const Builtin* find_builtin(const Instruction& instruction, const Job& job) {
  const auto* call = dyn_cast<CallInst>(&instruction);
  const Function* callee = call != nullptr ? call->getCalledFunction() : nullptr;
  if (callee == nullptr || !callee->isDeclaration() || callee->isIntrinsic() ||
      callee->isVarArg() || !touches(*call, is_bfloat) || !needs_builtins(job)) {
    return nullptr;
  }
  const StringRef name = table_name(demangled_name(*callee));
  for (const auto table : {math_builtins(), vector_builtins(), atomic_builtins()}) {
    for (const Builtin& builtin : table) {
      if (builtin.name == name && has_signature(*call, builtin)) return &builtin;
    }
  }
  return nullptr;
}

void lower_builtins(Job& job) {
  const auto calls_builtin = [&](const CallInst& call) {
    return find_builtin(call, job) != nullptr;
  };
  for (CallInst* instruction : collect<CallInst>(job.module, calls_builtin)) {
    LaneBuilder& builder = LaneBuilder::before(*instruction, job);
    BuiltinCall call{.builtin = *find_builtin(*instruction, job),
                     .job = job,
                     .instruction = *instruction,
                     .name = demangled_name(*instruction->getCalledFunction()),
                     .type = instruction->getType(),
                     .arguments = SmallVector<Value*>(instruction->args())};
    const std::string letters = argument_letters(call.builtin);
    const Type* shape = shape_of(*instruction);
    for (auto [argument, letter] : zip(call.arguments, letters)) {
      if (shape->isVectorTy() && may_be_widened(letter) && !argument->getType()->isVectorTy()) {
        argument = builder.CreateVectorSplat(length_of(shape), argument);
      }
    }
    replace(*instruction, call.builtin.lower(builder, call));
  }
}

}  // namespace anybf16::legalize
