// Conversions. One to bfloat goes through a float that is exact or rounded to odd, so that the
// second rounding gives the same result as a single one.

#include "conversions.hpp"

#include <llvm/IR/FPEnv.h>

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// `element`, or a vector of it as long as `value`.
Type* like(const Value* value, Type* element) { return value->getType()->getWithNewType(element); }

/// The bits of a float wider than double, rounded to odd in double.
Value* odd_double_bits(LaneBuilder& builder, Value* x) {
  Value* nearest = builder.CreateFPTrunc(x, like(x, builder.getDoubleTy()));
  Value* size = builder.CreateUnaryIntrinsic(Intrinsic::fabs, x);
  Value* rounded_size =
      builder.CreateUnaryIntrinsic(Intrinsic::fabs, builder.CreateFPExt(nearest, x->getType()));
  Value* bits = builder.bits_of(nearest);
  Value* too_large = builder.CreateZExt(builder.CreateFCmpOGT(rounded_size, size), bits->getType());
  Value* inexact = builder.CreateZExt(builder.CreateFCmpONE(rounded_size, size), bits->getType());
  return builder.CreateOr(builder.CreateSub(bits, too_large), inexact);
}

Value* odd_from_float(LaneBuilder& builder, Value* x) {
  const Type* element = x->getType()->getScalarType();
  if (element->isFloatTy()) return x;
  return builder.lane("odd_from_f64",
                      element->isDoubleTy() ? builder.bits_of(x) : odd_double_bits(builder, x));
}

/// For more than 64 bits: converts the leading 64, the last of which stands for all the rest.
Value* odd_from_huge(LaneBuilder& builder, Value* x, bool is_signed) {
  Type* type = x->getType();
  Type* word = like(x, builder.getInt32Ty());
  Value* size =
      is_signed ? builder.CreateBinaryIntrinsic(Intrinsic::abs, x, builder.getFalse()) : x;
  Value* zeros = builder.CreateBinaryIntrinsic(Intrinsic::ctlz, size, builder.getFalse());
  Value* excess = builder.CreateBinaryIntrinsic(
      Intrinsic::usub_sat, ConstantInt::get(type, type->getScalarSizeInBits() - 64), zeros);
  Value* leading = builder.CreateLShr(size, excess);
  Value* inexact = builder.CreateICmpNE(builder.CreateShl(leading, excess), size);
  Value* sticky = builder.CreateOr(leading, builder.CreateZExt(inexact, type));
  Value* odd = builder.lane("odd_from_scaled_u64",
                            {builder.CreateTrunc(sticky, like(x, builder.getInt64Ty())),
                             builder.CreateTrunc(excess, word)});
  return is_signed ? builder.CreateSelect(builder.CreateIsNeg(x), builder.CreateFNeg(odd), odd)
                   : odd;
}

Value* odd_from_integer(LaneBuilder& builder, Value* x, bool is_signed) {
  const unsigned width = x->getType()->getScalarSizeInBits();
  if (width > 64) return odd_from_huge(builder, x, is_signed);
  Value* word =
      builder.CreateIntCast(x, like(x, builder.getIntNTy(width > 32 ? 64 : 32)), is_signed);
  if (width <= 24) return builder.CreateSIToFP(word, like(x, builder.getFloatTy()));
  if (width <= 32) return builder.lane(is_signed ? "odd_from_i32" : "odd_from_u32", word);
  return builder.lane(is_signed ? "odd_from_i64" : "odd_from_u64", word);
}

Value* widen(LaneBuilder& builder, Value* x, Type* type) {
  if (type->getScalarType()->isFloatTy()) return builder.lane("to_f32", x);
  Value* exact = builder.CreateBitCast(builder.lane("to_f64", x), like(x, builder.getDoubleTy()));
  return builder.CreateFPExt(exact, type);
}

Value* to_integer(LaneBuilder& builder, const Operation& operation) {
  const auto opcode = static_cast<Instruction::CastOps>(operation.opcode);
  Value* x = builder.lane("to_f32", operation.operands[0]);
  if (!operation.type->isIntOrIntVectorTy(1)) return builder.CreateCast(opcode, x, operation.type);
  // SPIR-V cannot convert to a boolean.
  return builder.CreateIsNotNull(builder.CreateCast(opcode, x, like(x, builder.getInt32Ty())));
}

}  // namespace

Value* lower_conversion(LaneBuilder& builder, const Operation& operation) {
  Value* x = operation.operands[0];
  const auto round = [&](Value* odd) {
    return builder.lane(convertRoundingModeToStr(operation.rounding)->split('.').second, odd);
  };
  switch (operation.opcode) {
    case Instruction::FPTrunc: return round(odd_from_float(builder, x));
    case Instruction::SIToFP: return round(odd_from_integer(builder, x, true));
    case Instruction::UIToFP: return round(odd_from_integer(builder, x, false));
    case Instruction::FPExt: return widen(builder, x, operation.type);
    default: return to_integer(builder, operation);
  }
}

}  // namespace anybf16::legalize
