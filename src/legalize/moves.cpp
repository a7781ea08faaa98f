#include "moves.hpp"

#include <llvm/IR/IntrinsicInst.h>

#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

void cast_operands_to_bits(Instruction& move) {
  auto* phi = dyn_cast<PHINode>(&move);
  for (Use& operand : move.operands()) {
    if (!is_bfloat(operand->getType())) continue;
    IRBuilder<> builder(phi ? phi->getIncomingBlock(operand)->getTerminator() : &move);
    Value* bits = builder.CreateBitCast(operand, bits_type(operand->getType()));
    if (phi != nullptr) {
      phi->setIncomingValueForBlock(builder.GetInsertBlock(), bits);
    } else {
      operand.set(bits);
    }
  }
}

}  // namespace

void move_bits(Instruction& move) {
  drop_float_annotations(move);
  cast_operands_to_bits(move);
  if (Type* type = move.getType(); is_bfloat(type)) {
    auto* result = new BitCastInst(PoisonValue::get(bits_type(type)), type, "",
                                   *move.getInsertionPointAfterDef());
    move.replaceAllUsesWith(result);
    move.mutateType(bits_type(type));
    result->setOperand(0, &move);
  }
  if (auto* call = dyn_cast<IntrinsicInst>(&move)) {
    CallInst* on_bits = IRBuilder<>(call).CreateIntrinsic(call->getType(), call->getIntrinsicID(),
                                                          SmallVector<Value*>(call->args()));
    for (const Use& argument : call->args()) {
      if (const MaybeAlign alignment = call->getParamAlign(argument.getOperandNo())) {
        on_bits->addParamAttr(argument.getOperandNo(),
                              Attribute::getWithAlignment(call->getContext(), *alignment));
      }
    }
    replace(*call, on_bits);
  }
}

}  // namespace anybf16::legalize
