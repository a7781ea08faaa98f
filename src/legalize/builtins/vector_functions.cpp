// The built-ins that load, store, rearrange or sum vectors.

#include "builtins/builtins.hpp"
#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

// vloadn and vstoren ask for no more than an element's alignment.
constexpr Align element_alignment = Align::Constant<2>();

/// The address of vector number `index`, where vectors lie without padding even if of 3 elements.
Value* vector_address(LaneBuilder& builder, const Type* vector, Value* index, Value* base) {
  Value* first = builder.CreateMul(index, ConstantInt::get(index->getType(), length_of(vector)));
  return builder.CreateGEP(builder.getBFloatTy(), base, first);
}

Value* load(LaneBuilder& builder, const BuiltinCall& call) {
  Value* address = vector_address(builder, call.type, call.arguments[0], call.arguments[1]);
  return builder.CreateAlignedLoad(call.type, address, element_alignment);
}

Value* store(LaneBuilder& builder, const BuiltinCall& call) {
  Value* vector = call.arguments[0];
  Value* address = vector_address(builder, vector->getType(), call.arguments[1], call.arguments[2]);
  return builder.CreateAlignedStore(vector, address, element_alignment);
}

/// Adds the products to +0 in order, in f32, and rounds once.
Value* dot(LaneBuilder& builder, const BuiltinCall& call) {
  Value* total = ConstantFP::getZero(builder.getFloatTy());
  for (unsigned i = 0; i < length_of(call.arguments[0]->getType()); ++i) {
    total = builder.lane("add_product", {element_of(builder, call.arguments[0], i),
                                         element_of(builder, call.arguments[1], i), total});
  }
  return builder.lane("tonearest", total);
}

/// OpenCL's select(no, yes, condition) tests the top bit in a vector, and any bit in a scalar.
Value* select(LaneBuilder& builder, const BuiltinCall& call) {
  Value* condition = call.arguments[2];
  return builder.CreateSelect(
      call.type->isVectorTy() ? builder.CreateIsNeg(condition) : builder.CreateIsNotNull(condition),
      call.arguments[1], call.arguments[0]);
}

Value* spirv_select(LaneBuilder& builder, const BuiltinCall& call) {
  return builder.CreateSelect(builder.CreateIsNotNull(call.arguments[0]), call.arguments[1],
                              call.arguments[2]);
}

Value* select_bits(LaneBuilder& builder, const BuiltinCall& call) {
  Value* no = builder.bits_of(call.arguments[0]);
  Value* differing = builder.CreateXor(no, builder.bits_of(call.arguments[1]));
  Value* flipped = builder.CreateAnd(differing, builder.bits_of(call.arguments[2]));
  return builder.CreateBitCast(builder.CreateXor(no, flipped), call.type);
}

/// Picks from one vector, or from two in a row. An index past their end wraps around.
Value* shuffle(LaneBuilder& builder, const BuiltinCall& call) {
  const ArrayRef<Value*> sources = ArrayRef(call.arguments).drop_back();
  const unsigned length = length_of(sources[0]->getType());
  return from_elements(builder, call.type, [&](unsigned i) {
    Value* index = element_of(builder, call.arguments.back(), i);
    index = builder.CreateZExtOrTrunc(index, builder.getInt32Ty());
    Value* place = builder.CreateURem(index, builder.getInt32(length));
    Value* first = builder.CreateExtractElement(sources[0], place);
    if (sources.size() == 1) return first;
    Value* in_second =
        builder.CreateICmpNE(builder.CreateURem(index, builder.getInt32(2 * length)), place);
    return builder.CreateSelect(in_second, builder.CreateExtractElement(sources[1], place), first);
  });
}

constexpr Builtin builtins[] = {
    {"vloadn", "B:ip?i", load},  // SPIR-V's form repeats the length as a last argument.
    {"vstoren", "v:Bip", store},
    {"dot", "b:BB", dot},
    {"__spirv_Dot", "b:BB", dot},
    {"select", "B:BBI", select},
    {"__spirv_Select", "B:IBB", spirv_select},
    {"__spirv_Select", "B:iBB", spirv_select},
    {"bitselect", "B:BBB", select_bits},
    {"shuffle", "B:xI", shuffle},
    {"shuffle2", "B:xxI", shuffle},
};

}  // namespace

ArrayRef<Builtin> vector_builtins() { return builtins; }

}  // namespace anybf16::legalize
