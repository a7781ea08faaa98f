// OpenCL's copies between global and local memory take only pointers, so they stay calls. The type
// of their elements is in the mangled name alone.

#include <llvm/ADT/StringExtras.h>

#include "ir.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

constexpr StringRef plain_copy = "_Z21async_work_group_copy";
constexpr StringRef strided_copy = "_Z29async_work_group_strided_copy";
constexpr StringRef mangled_event = "9ocl_event";
constexpr unsigned count_index = 2;

/// LLVM's back end does not know the mangling of bfloat, and may count bytes in place of elements.
std::string with_ushort_elements(StringRef name) {
  SmallVector<StringRef> parts;
  name.split(parts, "DF16b");
  return join(parts, "t");
}

/// The name of the strided copy: the count's type, one letter before the event, comes twice.
std::string strided_name(StringRef name) {
  const StringRef types = name.drop_front(plain_copy.size()).drop_back(mangled_event.size());
  return (strided_copy + types + types.take_back() + mangled_event).str();
}

}  // namespace

void mend_async_copies(Job& job) {
  if (!job.for_spirv) return;
  const auto is_copy = [](const CallInst& call) {
    const Function* callee = call.getCalledFunction();
    return callee != nullptr && callee->isDeclaration() && call.arg_size() > count_index &&
           callee->getName().ends_with(mangled_event) &&
           (callee->getName().starts_with(plain_copy) ||
            callee->getName().starts_with(strided_copy));
  };
  for (CallInst* call : collect<CallInst>(job.module, is_copy)) {
    const StringRef old_name = call->getCalledFunction()->getName();
    std::string name = with_ushort_elements(old_name);
    SmallVector<Value*> arguments(call->args());
    // For a plain copy LLVM's back end writes a stride of 32 bits, even where size_t has 64.
    if (job.for_spirv_back_end && old_name.starts_with(plain_copy) &&
        arguments[count_index]->getType()->isIntegerTy(64)) {
      name = strided_name(name);
      arguments.insert(arguments.begin() + count_index + 1,
                       ConstantInt::get(arguments[count_index]->getType(), 1));
    }
    if (name == old_name) continue;

    const SmallVector<Type*> types(map_range(arguments, std::mem_fn(&Value::getType)));
    FunctionCallee callee = job.module.getOrInsertFunction(
        name, FunctionType::get(call->getType(), types, /*isVarArg=*/false));
    if (auto* function = dyn_cast<Function>(callee.getCallee())) {
      function->setCallingConv(call->getCallingConv());
      function->setConvergent();
    }
    CallInst* copy = IRBuilder<>(call).CreateCall(callee, arguments);
    copy->setCallingConv(call->getCallingConv());
    replace(*call, copy);
  }
}

}  // namespace anybf16::legalize
