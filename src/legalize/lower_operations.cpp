// Says which lane code computes each operation.

#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/Transforms/Utils/Local.h>

#include <cmath>

#include "conversions.hpp"
#include "ir.hpp"
#include "lane_builder.hpp"
#include "operation.hpp"
#include "stages.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

/// The export that computes an intrinsic from the same operands; empty if there is none.
StringRef export_for(Intrinsic::ID intrinsic) {
  switch (intrinsic) {
    case Intrinsic::fabs: return "abs";
    case Intrinsic::copysign: return "copysign";
    case Intrinsic::canonicalize: return "canonical";
    case Intrinsic::ceil: return "ceil";
    case Intrinsic::floor: return "floor";
    case Intrinsic::trunc: return "trunc";
    case Intrinsic::round: return "round";
    case Intrinsic::rint:
    case Intrinsic::nearbyint:
    case Intrinsic::roundeven: return "rint";
    case Intrinsic::minimum: return "minimum";
    case Intrinsic::maximum: return "maximum";
    case Intrinsic::minnum:
    case Intrinsic::minimumnum: return "fmin";
    case Intrinsic::maxnum:
    case Intrinsic::maximumnum: return "fmax";
    case Intrinsic::fma: return "fma";
    case Intrinsic::fmuladd: return "multiply_then_add";
    case Intrinsic::sqrt: return "sqrt";
    case Intrinsic::pow: return "pow";
    case Intrinsic::exp: return "exp";
    case Intrinsic::exp2: return "exp2";
    case Intrinsic::exp10: return "exp10";
    case Intrinsic::log: return "log";
    case Intrinsic::log2: return "log2";
    case Intrinsic::log10: return "log10";
    case Intrinsic::sin: return "sin";
    case Intrinsic::cos: return "cos";
    case Intrinsic::tan: return "tan";
    case Intrinsic::asin: return "asin";
    case Intrinsic::acos: return "acos";
    case Intrinsic::atan: return "atan";
    case Intrinsic::atan2: return "atan2";
    case Intrinsic::sinh: return "sinh";
    case Intrinsic::cosh: return "cosh";
    case Intrinsic::tanh: return "tanh";
    default: return {};
  }
}

StringRef export_for_opcode(unsigned opcode) {
  switch (opcode) {
    case Instruction::FNeg: return "negative";
    case Instruction::FAdd: return "add";
    case Instruction::FSub: return "subtract";
    case Instruction::FMul: return "multiply";
    case Instruction::FDiv: return "divide";
    case Instruction::FRem: return "fmod";
    default: return {};
  }
}

Value* lower_directly(LaneBuilder& builder, const Operation& operation) {
  const bool is_call = operation.opcode == Instruction::Call;
  return builder.lane(
      is_call ? export_for(operation.intrinsic) : export_for_opcode(operation.opcode),
      operation.operands);
}

Value* lower_comparison(LaneBuilder& builder, const Operation& operation) {
  Value* a = builder.lane("comparable", operation.operands[0]);
  Value* b = builder.lane("comparable", operation.operands[1]);
  return builder.CreateFCmp(static_cast<CmpInst::Predicate>(operation.predicate), a, b);
}

Value* lower_class_test(LaneBuilder& builder, const Operation& operation) {
  const std::uint64_t classes = cast<ConstantInt>(operation.operands[1])->getZExtValue();
  Value* found = builder.lane("classify", operation.operands[0]);
  return builder.CreateIsNotNull(builder.CreateAnd(found, classes));
}

/// An exponent of any width as an i32. One that does not fit keeps its sign and parity.
Value* exponent_as_i32(LaneBuilder& builder, Value* n) {
  Type* type = n->getType();
  if (type->getScalarSizeInBits() > 32) {
    Value* parity = builder.CreateAnd(n, 1);
    n = builder.CreateBinaryIntrinsic(Intrinsic::smin, n, ConstantInt::getSigned(type, 1 << 30));
    n = builder.CreateBinaryIntrinsic(Intrinsic::smax, n, ConstantInt::getSigned(type, -(1 << 30)));
    n = builder.CreateOr(n, parity);
  }
  return builder.CreateSExtOrTrunc(n, type->getWithNewBitWidth(32));
}

Value* lower_with_exponent(LaneBuilder& builder, const Operation& operation) {
  return builder.lane(operation.intrinsic == Intrinsic::powi ? "powi" : "ldexp",
                      {operation.operands[0], exponent_as_i32(builder, operation.operands[1])});
}

/// For the intrinsics that return two results.
Value* lower_pair(LaneBuilder& builder, const Operation& operation) {
  std::array<StringRef, 2> names = {"sin", "cos"};
  if (operation.intrinsic == Intrinsic::modf) names = {"modf_fraction", "trunc"};
  if (operation.intrinsic == Intrinsic::frexp) names = {"frexp_fraction", "frexp_exponent"};
  Value* pair = PoisonValue::get(operation.type);
  for (const unsigned i : {0U, 1U}) {
    Value* result = builder.lane(names[i], operation.operands);
    Type* type = operation.type->getStructElementType(i);
    if (type->isIntOrIntVectorTy()) result = builder.CreateSExtOrTrunc(result, type);
    pair = builder.CreateInsertValue(pair, result, i);
  }
  return pair;
}

/// Hands the halves of a pair straight to their users, and drops a half that has none.
void dissolve_pair(Value* pair) {
  for (User* user : make_early_inc_range(pair->users())) {
    if (auto* half = dyn_cast<ExtractValueInst>(user)) {
      replace(*half, FindInsertedValue(pair, half->getIndices()));
    }
  }
  RecursivelyDeleteTriviallyDeadInstructions(pair);
}

Value* lower_rounding_to_integer(LaneBuilder& builder, const Operation& operation) {
  const bool ties_away = is_contained({Intrinsic::lround, Intrinsic::llround}, operation.intrinsic);
  Value* integral = builder.lane(ties_away ? "round" : "rint", operation.operands);
  return builder.CreateFPToSI(builder.lane("to_f32", integral), operation.type);
}

// The same intrinsic on float would do, but Intel's OpenCL runtime turns NaN into the largest u32.
Value* lower_saturating_cast(LaneBuilder& builder, const Operation& operation) {
  const bool is_signed = operation.intrinsic == Intrinsic::fptosi_sat;
  Type* type = operation.type;
  const unsigned width = type->getScalarSizeInBits();
  const APInt lowest = is_signed ? APInt::getSignedMinValue(width) : APInt::getZero(width);
  Value* x = builder.lane("to_f32", operation.operands);
  // Rounds to infinity for a type that holds every finite bfloat.
  const double limit = std::ldexp(1.0, static_cast<int>(is_signed ? width - 1 : width));
  Value* above = builder.CreateFCmpOGE(x, ConstantFP::get(x->getType(), limit));
  Value* below = builder.CreateFCmpOLE(x, ConstantFP::get(x->getType(), is_signed ? -limit : 0));

  Value* result = is_signed ? builder.CreateFPToSI(x, type) : builder.CreateFPToUI(x, type);
  result = builder.CreateSelect(above, ConstantInt::get(type, ~lowest), result);
  result = builder.CreateSelect(below, ConstantInt::get(type, lowest), result);
  return builder.CreateSelect(builder.CreateFCmpUNO(x, x), Constant::getNullValue(type), result);
}

// A fence only restrains fast-math flags, and lane code has none.
Value* lower_fence(LaneBuilder& /*builder*/, const Operation& operation) {
  return operation.operands[0];
}

using Lowering = Value* (*)(LaneBuilder&, const Operation&);

Lowering lowering_for(const Operation& operation) {
  if (Instruction::isCast(operation.opcode)) return lower_conversion;
  if (operation.opcode == Instruction::FCmp) return lower_comparison;
  if (operation.opcode != Instruction::Call) return lower_directly;
  switch (operation.intrinsic) {
    case Intrinsic::is_fpclass: return lower_class_test;
    case Intrinsic::powi:
    case Intrinsic::ldexp: return lower_with_exponent;
    case Intrinsic::sincos:
    case Intrinsic::modf:
    case Intrinsic::frexp: return lower_pair;
    case Intrinsic::lrint:
    case Intrinsic::llrint:
    case Intrinsic::lround:
    case Intrinsic::llround: return lower_rounding_to_integer;
    case Intrinsic::fptosi_sat:
    case Intrinsic::fptoui_sat: return lower_saturating_cast;
    case Intrinsic::arithmetic_fence: return lower_fence;
    default: return export_for(operation.intrinsic).empty() ? nullptr : lower_directly;
  }
}

/// Whether Support::arithmetic covers it. SPIR-V does not promise an exact frem, even on float.
bool is_basic_arithmetic(const Operation& operation) {
  return operation.intrinsic == Intrinsic::fmuladd ||
         is_contained({unsigned{Instruction::FNeg}, unsigned{Instruction::FAdd},
                       unsigned{Instruction::FSub}, unsigned{Instruction::FMul},
                       unsigned{Instruction::FDiv}, unsigned{Instruction::FCmp}},
                      operation.opcode);
}

}  // namespace

bool has_lowering(const Operation& operation) { return lowering_for(operation) != nullptr; }

void lower_operations(Job& job) {
  const auto is_native = [&](const Operation& operation) {
    return job.options.supports == Support::arithmetic && is_basic_arithmetic(operation);
  };
  const auto pending = collect(job.module, [&](const Instruction& instruction) {
    const auto operation = as_operation(instruction, job);
    return operation && has_lowering(*operation) &&
           (isa<CallInst>(instruction) || !is_native(*operation));
  });

  SmallVector<WeakVH> pairs;
  for (Instruction* instruction : pending) {
    // Described only now, because lowering the earlier instructions has replaced its operands.
    const Operation operation = *as_operation(*instruction, job);
    LaneBuilder& builder = LaneBuilder::before(*instruction, job);
    Value* result = is_native(operation) ? emit_plainly(builder, operation)
                                         : lowering_for(operation)(builder, operation);
    if (isa<InsertValueInst>(result)) pairs.emplace_back(result);
    replace(*instruction, result);
  }
  // Last, because it may delete instructions that were pending.
  for (Value* pair : pairs) {
    if (pair != nullptr) dissolve_pair(pair);
  }
}

}  // namespace anybf16::legalize
