// The last stage: what becomes of the bfloat values that are now only stored, moved and bitcast.

#include <llvm/IR/IRBuilder.h>

#include "ir.hpp"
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

/// Rewrites the OpenCL C types in a kernel's description, which clGetKernelArgInfo reports.
void rename_argument_types(Function& kernel, StringRef kind) {
  const MDNode* types = kernel.getMetadata(kind);
  if (types == nullptr) return;
  SmallVector<Metadata*> renamed(types->operands());
  for (Metadata*& type : renamed) {
    const auto* name = dyn_cast_if_present<MDString>(type);
    if (name == nullptr || !name->getString().contains("__bf16")) continue;
    const auto [before, after] = name->getString().split("__bf16");
    type = MDString::get(kernel.getContext(), (before + "ushort" + after).str());
  }
  kernel.setMetadata(kind, MDNode::get(kernel.getContext(), renamed));
}

void drop_bfloat_type_hint(Function& kernel) {
  const MDNode* hint = kernel.getMetadata("vec_type_hint");
  if (hint == nullptr || hint->getNumOperands() == 0) return;
  const auto* example = mdconst::dyn_extract_or_null<Constant>(hint->getOperand(0));
  if (example != nullptr && is_bfloat(example->getType())) {
    kernel.setMetadata("vec_type_hint", nullptr);
  }
}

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

/// The bits of `value`, by a route that no optimiser follows: they become the low half of the float
/// 2^23 + bits, and adding 2^16 to that is exact and changes only the high half. Unlike a fence or
/// an opaque call, this survives translation to SPIR-V and still vectorises.
Value* disguised_bits(IRBuilder<>& builder, Value* value) {
  Type* type = value->getType();
  Type* words = type->getWithNewType(builder.getInt32Ty());
  Type* floats = type->getWithNewType(builder.getFloatTy());
  Value* word = builder.CreateZExt(builder.CreateBitCast(value, bits_type(type)), words);
  Value* carrier = builder.CreateBitCast(builder.CreateOr(word, 0x4b000000), floats);
  Value* sum = builder.CreateFAdd(carrier, ConstantFP::get(floats, 0x1p16));
  return builder.CreateTrunc(builder.CreateBitCast(sum, words), bits_type(type));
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
  for (Function& function : job.module) {
    rename_argument_types(function, "kernel_arg_type");
    rename_argument_types(function, "kernel_arg_base_type");
    drop_bfloat_type_hint(function);
  }
}

// InstCombine cannot narrow lane code, whose rounding is integer arithmetic. But where it sees that
// an integer came from a bfloat, it turns masks and tests of the bits into fabs, fneg, copysign and
// fcmp on that bfloat. LLVM's x86 back end, and with it PoCL, can even lose the sign bit.
void guard_bitcasts(Job& job) {
  remove_needless_bitcasts(job.module);
  const auto exposes_bits = [](const BitCastInst& cast) { return is_bfloat(cast.getSrcTy()); };
  for (BitCastInst* cast : collect<BitCastInst>(job.module, exposes_bits)) {
    IRBuilder<> builder(cast);
    Value* bits = disguised_bits(builder, cast->getOperand(0));
    replace(*cast, builder.CreateBitCast(bits, cast->getDestTy()));
  }
}

}  // namespace anybf16::legalize
