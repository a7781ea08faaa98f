// The built-ins that work element by element: math, comparisons and conversions.

#include "builtins/builtins.hpp"
#include "conversions.hpp"
#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

Value* apply(LaneBuilder& builder, const BuiltinCall& call) {
  return builder.lane(call.builtin.lane.empty() ? call.builtin.name : call.builtin.lane,
                      call.arguments);
}

/// For the functions that return one result and store another through their last argument.
Value* apply_both(LaneBuilder& builder, const BuiltinCall& call) {
  const auto [returned, stored] = call.builtin.lane.split(' ');
  Value* x = call.arguments[0];
  Value* second = builder.lane(stored, x);
  const Align alignment(second->getType()->getScalarSizeInBits() / 8);
  builder.CreateAlignedStore(second, call.arguments[1], alignment);
  return builder.lane(returned, x);
}

// OpenCL leaves it open whether the argument becomes the payload.
Value* canonical_nan(LaneBuilder& /*builder*/, const BuiltinCall& call) {
  return ConstantFP::getQNaN(call.type);
}

/// True is 1 in a scalar, and all ones in a vector.
Value* truth_value(LaneBuilder& builder, Value* condition, const BuiltinCall& call) {
  return builder.CreateIntCast(condition, call.type, /*isSigned=*/call.type->isVectorTy());
}

Value* compare(LaneBuilder& builder, const BuiltinCall& call) {
  const auto predicate = static_cast<CmpInst::Predicate>(call.builtin.code);
  return truth_value(builder, builder.CreateFCmp(predicate, call.arguments[0], call.arguments[1]),
                     call);
}

Value* test_class(LaneBuilder& builder, const BuiltinCall& call) {
  return truth_value(builder, builder.createIsFPClass(call.arguments[0], call.builtin.code), call);
}

Value* test_sign(LaneBuilder& builder, const BuiltinCall& call) {
  return truth_value(builder, builder.CreateIsNeg(builder.bits_of(call.arguments[0])), call);
}

/// A rounding mode, with its postfix and the export that rounds to an integer in it.
struct Rounding {
  StringRef postfix;
  RoundingMode mode;
  StringRef to_integral;
};

constexpr Rounding to_nearest = {"_rte", RoundingMode::NearestTiesToEven, "rint"};
constexpr Rounding toward_zero = {"_rtz", RoundingMode::TowardZero, "trunc"};
constexpr Rounding upward = {"_rtp", RoundingMode::TowardPositive, "ceil"};
constexpr Rounding downward = {"_rtn", RoundingMode::TowardNegative, "floor"};

Rounding rounding_of(const BuiltinCall& call, const Rounding& otherwise) {
  for (const Rounding& rounding : {to_nearest, toward_zero, upward, downward}) {
    if (call.name.contains(rounding.postfix)) return rounding;
  }
  return otherwise;
}

Value* convert(LaneBuilder& builder, const BuiltinCall& call) {
  return lower_conversion(builder, {.opcode = call.builtin.code,
                                    .type = call.type,
                                    .operands = {call.arguments[0]},
                                    .rounding = rounding_of(call, to_nearest).mode});
}

// Without _sat the result of an overflow is left open, so saturating serves for both.
Value* convert_to_integer(LaneBuilder& builder, const BuiltinCall& call) {
  Value* integral = builder.lane(rounding_of(call, toward_zero).to_integral, call.arguments);
  return builder.CreateIntrinsic(call.type, call.builtin.code, integral);
}

constexpr Builtin builtins[] = {
    {"acos", "B:B", apply},
    {"acosh", "B:B", apply},
    {"asin", "B:B", apply},
    {"asinh", "B:B", apply},
    {"atan", "B:B", apply},
    {"atan2", "B:BB", apply},
    {"atanh", "B:B", apply},
    {"cbrt", "B:B", apply},
    {"ceil", "B:B", apply},
    {"clamp", "B:BBB", apply},
    {"copysign", "B:BB", apply},
    {"cos", "B:B", apply},
    {"cosh", "B:B", apply},
    {"erf", "B:B", apply},
    {"erfc", "B:B", apply},
    {"exp", "B:B", apply},
    {"exp10", "B:B", apply},
    {"exp2", "B:B", apply},
    {"expm1", "B:B", apply},
    {"fdim", "B:BB", apply},
    {"floor", "B:B", apply},
    {"fma", "B:BBB", apply},
    {"fmax", "B:BB", apply},
    {"fmin", "B:BB", apply},
    {"fmod", "B:BB", apply},
    {"hypot", "B:BB", apply},
    {"ilogb", "E:B", apply},
    {"ldexp", "B:BE", apply},
    {"log", "B:B", apply},
    {"log10", "B:B", apply},
    {"log1p", "B:B", apply},
    {"log2", "B:B", apply},
    {"logb", "B:B", apply},
    {"maxmag", "B:BB", apply},
    {"minmag", "B:BB", apply},
    {"mix", "B:BBB", apply},
    {"nextafter", "B:BB", apply},
    {"pow", "B:BB", apply},
    {"powr", "B:BB", apply},
    {"remainder", "B:BB", apply},
    {"rint", "B:B", apply},
    {"round", "B:B", apply},
    {"rsqrt", "B:B", apply},
    {"sign", "B:B", apply},
    {"sin", "B:B", apply},
    {"sinh", "B:B", apply},
    {"sqrt", "B:B", apply},
    {"step", "B:BB", apply},
    {"tan", "B:B", apply},
    {"tanh", "B:B", apply},
    {"trunc", "B:B", apply},

    {"fabs", "B:B", apply, 0, "abs"},
    {"fclamp", "B:BBB", apply, 0, "clamp"},
    {"mad", "B:BBB", apply, 0, "multiply_then_add"},
    {"max", "B:BB", apply, 0, "fmax"},
    {"min", "B:BB", apply, 0, "fmin"},
    {"fmax_common", "B:BB", apply, 0, "fmax"},
    {"fmin_common", "B:BB", apply, 0, "fmin"},
    {"pown", "B:BE", apply, 0, "powi"},
    {"half_divide", "B:BB", apply, 0, "divide"},
    {"half_recip", "B:B", apply, 0, "reciprocal"},
    {"native_divide", "B:BB", apply, 0, "divide"},
    {"native_recip", "B:B", apply, 0, "reciprocal"},
    {"__spirv_VectorTimesScalar", "B:BB", apply, 0, "multiply"},

    {"fract", "B:Bp", apply_both, 0, "fract floor"},
    {"frexp", "B:Bp", apply_both, 0, "frexp_fraction frexp_exponent"},
    {"modf", "B:Bp", apply_both, 0, "modf_fraction trunc"},
    {"sincos", "B:Bp", apply_both, 0, "sin cos"},
    {"nan", "B:I", canonical_nan},

    {"isequal", "I:BB", compare, CmpInst::FCMP_OEQ},
    {"isnotequal", "I:BB", compare, CmpInst::FCMP_UNE},
    {"isgreater", "I:BB", compare, CmpInst::FCMP_OGT},
    {"isgreaterequal", "I:BB", compare, CmpInst::FCMP_OGE},
    {"isless", "I:BB", compare, CmpInst::FCMP_OLT},
    {"islessequal", "I:BB", compare, CmpInst::FCMP_OLE},
    {"islessgreater", "I:BB", compare, CmpInst::FCMP_ONE},
    {"isordered", "I:BB", compare, CmpInst::FCMP_ORD},
    {"isunordered", "I:BB", compare, CmpInst::FCMP_UNO},
    {"isfinite", "I:B", test_class, fcFinite},
    {"isinf", "I:B", test_class, fcInf},
    {"isnan", "I:B", test_class, fcNan},
    {"isnormal", "I:B", test_class, fcNormal},
    {"signbit", "I:B", test_sign},

    {"__spirv_FOrdEqual", "I:BB", compare, CmpInst::FCMP_OEQ},
    {"__spirv_FOrdNotEqual", "I:BB", compare, CmpInst::FCMP_ONE},
    {"__spirv_FOrdGreaterThan", "I:BB", compare, CmpInst::FCMP_OGT},
    {"__spirv_FOrdGreaterThanEqual", "I:BB", compare, CmpInst::FCMP_OGE},
    {"__spirv_FOrdLessThan", "I:BB", compare, CmpInst::FCMP_OLT},
    {"__spirv_FOrdLessThanEqual", "I:BB", compare, CmpInst::FCMP_OLE},
    {"__spirv_FUnordEqual", "I:BB", compare, CmpInst::FCMP_UEQ},
    {"__spirv_FUnordNotEqual", "I:BB", compare, CmpInst::FCMP_UNE},
    {"__spirv_FUnordGreaterThan", "I:BB", compare, CmpInst::FCMP_UGT},
    {"__spirv_FUnordGreaterThanEqual", "I:BB", compare, CmpInst::FCMP_UGE},
    {"__spirv_FUnordLessThan", "I:BB", compare, CmpInst::FCMP_ULT},
    {"__spirv_FUnordLessThanEqual", "I:BB", compare, CmpInst::FCMP_ULE},
    {"__spirv_LessOrGreater", "I:BB", compare, CmpInst::FCMP_ONE},
    {"__spirv_Ordered", "I:BB", compare, CmpInst::FCMP_ORD},
    {"__spirv_Unordered", "I:BB", compare, CmpInst::FCMP_UNO},
    {"__spirv_IsFinite", "I:B", test_class, fcFinite},
    {"__spirv_IsInf", "I:B", test_class, fcInf},
    {"__spirv_IsNan", "I:B", test_class, fcNan},
    {"__spirv_IsNormal", "I:B", test_class, fcNormal},
    {"__spirv_SignBitSet", "I:B", test_sign},

    // These two names stand for convert_float4, convert_uchar and all their like.
    {"convert_signed", "F:B", convert, Instruction::FPExt},
    {"convert_signed", "I:B", convert_to_integer, Intrinsic::fptosi_sat},
    {"convert_unsigned", "I:B", convert_to_integer, Intrinsic::fptoui_sat},
    {"__spirv_FConvert", "F:B", convert, Instruction::FPExt},
    {"__spirv_FConvert", "B:F", convert, Instruction::FPTrunc},
    {"__spirv_ConvertSToF", "B:I", convert, Instruction::SIToFP},
    {"__spirv_ConvertUToF", "B:I", convert, Instruction::UIToFP},
    {"__spirv_ConvertFToS", "I:B", convert_to_integer, Intrinsic::fptosi_sat},
    {"__spirv_ConvertFToU", "I:B", convert_to_integer, Intrinsic::fptoui_sat},
};

}  // namespace

ArrayRef<Builtin> math_builtins() { return builtins; }

}  // namespace anybf16::legalize
