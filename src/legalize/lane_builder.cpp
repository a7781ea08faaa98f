// Brings the lane code into a module: short functions in place, the others as internal functions.

#include "lane_builder.hpp"

#include <llvm/Analysis/VectorUtils.h>
#include <llvm/Bitcode/BitcodeReader.h>
#include <llvm/IR/IntrinsicInst.h>

#include "bitcode.hpp"
#include "ir.hpp"
#include "peepholes.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

// Enough for arithmetic and conversions, which must stay vector code to be fast.
constexpr std::size_t longest_copy = 64;
// A SPIR-V driver inlines by itself, and copies make LLVM's back end ten times slower. So scalar
// code is copied only where that is about as short as a call.
constexpr std::size_t longest_scalar_copy_for_spirv = 4;

bool works_on_vectors(const Instruction& instruction) {
  if (const auto* call = dyn_cast<IntrinsicInst>(&instruction)) {
    return isTriviallyVectorizable(call->getIntrinsicID());
  }
  return isa<UnaryOperator, BinaryOperator, CastInst, CmpInst, SelectInst, FreezeInst, ReturnInst>(
      instruction);
}

bool is_short_and_straight(const Function& function, std::size_t limit) {
  const BasicBlock& body = function.getEntryBlock();
  return hasNItemsOrLess(body, limit) && all_of(body, works_on_vectors);
}

/// Tells the optimiser not to turn the lane code's tests on bits into comparisons of floats.
void declare_flushing(Function& function) {
  const DenormalMode mode = function.getDenormalMode(APFloat::IEEEsingle());
  if (!function.isDeclaration() && mode == DenormalMode::getIEEE()) {
    function.addFnAttr("denormal-fp-math-f32", "dynamic,dynamic");
  }
}

/// Gives a function the processor and features that all the others of its module have. Without
/// them each fma could become a call into the C library; with more it could not run everywhere.
void inherit_target(Function& function) {
  auto others = make_filter_range(*function.getParent(), [&](const Function& other) {
    return !other.isDeclaration() && &other != &function;
  });
  for (const StringRef name : {"target-cpu", "target-features"}) {
    const Attribute value = others.begin()->getFnAttribute(name);
    const auto agrees = [&](const Function& other) { return other.getFnAttribute(name) == value; };
    if (value.isValid() && all_of(others, agrees)) function.addFnAttr(value);
  }
}

}  // namespace

LaneBuilder& LaneBuilder::before(Instruction& instruction, Job& job) {
  if (job.lane_builder == nullptr) job.lane_builder = std::make_shared<LaneBuilder>(job);
  job.lane_builder->SetInsertPoint(&instruction);
  return *job.lane_builder;
}

LaneBuilder::LaneBuilder(Job& job) : IRBuilder(job.module.getContext()), job_(job) {
  // OpenCL allows division and sqrt an error of a few ulp; elsewhere LLVM's are IEEE 754's.
  const StringRef bitcode = lane_bitcode(job.options.flushes_denormals, job.for_spirv);
  library_ = cantFail(getLazyBitcodeModule({bitcode, "lane code"}, getContext()));
  if (job.options.flushes_denormals) for_each(job.module, declare_flushing);
}

LaneBuilder::~LaneBuilder() = default;

Value* LaneBuilder::bits_of(Value* value) {
  Type* type = value->getType();
  return CreateBitCast(value, type->getWithNewType(getIntNTy(type->getScalarSizeInBits())));
}

Value* LaneBuilder::lane(StringRef name, ArrayRef<Value*> arguments) {
  Function*& function = exports_[name];
  if (function == nullptr) {
    function = library_->getFunction(("export_" + name).str());
    cantFail(function->materialize());
    function->setName("anybf16." + name);
    apply_peepholes(*function, job_.for_spirv);
  }

  Type* shape = arguments.front()->getType();
  SmallVector<Value*, 3> operands;
  for (Value* argument : arguments) {
    if (is_bfloat(argument->getType())) argument = bits_of(argument);
    if (shape->isVectorTy() && !argument->getType()->isVectorTy()) {
      argument = CreateVectorSplat(cast<VectorType>(shape)->getElementCount(), argument);
    }
    operands.push_back(argument);
  }
  const std::size_t limit =
      job_.for_spirv && !shape->isVectorTy() ? longest_scalar_copy_for_spirv : longest_copy;
  Value* result = is_short_and_straight(*function, limit)
                      ? copy_body(*function, operands, shape)
                      : call_per_element(*function, operands, shape);
  if (!function->getReturnType()->isIntegerTy(16)) return result;
  return CreateBitCast(result, shape->getWithNewType(getBFloatTy()));
}

/// Copies a branch-free function, with each scalar in it widened to as many elements as `shape`.
Value* LaneBuilder::copy_body(Function& function, ArrayRef<Value*> arguments, Type* shape) {
  SmallDenseMap<Value*, Value*, 2 * longest_copy> copies;
  for (Argument& parameter : function.args()) copies[&parameter] = arguments[parameter.getArgNo()];
  const auto copy_of = [&](Value* value) -> Value* {
    auto* constant = dyn_cast<Constant>(value);
    if (constant == nullptr) return copies.at(value);
    auto* vector = dyn_cast<VectorType>(shape);
    return vector ? ConstantVector::getSplat(vector->getElementCount(), constant) : constant;
  };

  BasicBlock& body = function.getEntryBlock();
  for (Instruction& original : drop_end(body)) {
    const auto* call = dyn_cast<IntrinsicInst>(&original);
    SmallVector<Value*, 3> operands;
    for (const Use& use : call ? call->args() : std::as_const(original).operands()) {
      const bool stays_scalar = call && isVectorIntrinsicWithScalarOpAtArg(
                                            call->getIntrinsicID(), use.getOperandNo(), nullptr);
      operands.push_back(stays_scalar ? use.get() : copy_of(use));
    }
    copies[&original] = copy(original, operands, shape);
  }
  return copy_of(body.getTerminator()->getOperand(0));
}

Value* LaneBuilder::copy(Instruction& original, ArrayRef<Value*> operands, Type* shape) {
  Type* type = shape->getWithNewType(original.getType());
  if (const auto* call = dyn_cast<IntrinsicInst>(&original)) {
    return CreateIntrinsic(type, call->getIntrinsicID(), operands);
  }
  // Folds the widening of a constant operand.
  if (const auto* conversion = dyn_cast<CastInst>(&original)) {
    return CreateCast(conversion->getOpcode(), operands[0], type);
  }
  if (const auto* binary = dyn_cast<BinaryOperator>(&original)) {
    return CreateBinOp(binary->getOpcode(), operands[0], operands[1]);
  }
  Instruction* clone = original.clone();
  clone->mutateType(type);
  for (const auto [index, operand] : enumerate(operands)) clone->setOperand(index, operand);
  return Insert(clone);
}

Value* LaneBuilder::call_per_element(Function& function, ArrayRef<Value*> arguments, Type* shape) {
  if (function.getParent() != &job_.module) adopt(function);
  // A branch in the function must not make an unused poison element harmful.
  const bool branches = !hasSingleElement(function);
  SmallVector<Value*, 3> frozen(arguments);
  for (Value*& argument : frozen) {
    if (branches && !isa<ConstantInt>(argument)) argument = CreateFreeze(argument);
  }
  return from_elements(*this, shape->getWithNewType(function.getReturnType()), [&](unsigned i) {
    SmallVector<Value*, 3> elements;
    for (Value* argument : frozen) elements.push_back(element_of(*this, argument, i));
    return call(function, elements);
  });
}

Value* LaneBuilder::call(Function& function, ArrayRef<Value*> arguments) {
  CallInst* result = CreateCall(&function, arguments);
  result->setCallingConv(function.getCallingConv());
  return result;
}

/// Moves a function from the library to the module, without what ties it to the library's target.
void LaneBuilder::adopt(Function& function) {
  Module& module = job_.module;
  function.removeFromParent();
  module.getFunctionList().push_back(&function);
  function.setLinkage(GlobalValue::InternalLinkage);
  function.setCallingConv(module.getTargetTriple().isSPIROrSPIRV() ? CallingConv::SPIR_FUNC
                                                                   : CallingConv::C);
  function.setAttributes({});
  function.setDoesNotThrow();
  function.setDoesNotAccessMemory();
  function.setWillReturn();
  if (is_short_and_straight(function, longest_copy)) function.addFnAttr(Attribute::AlwaysInline);
  if (job_.options.flushes_denormals) declare_flushing(function);
  inherit_target(function);

  for (Instruction& instruction : instructions(function)) {
    if (auto* intrinsic = dyn_cast<IntrinsicInst>(&instruction)) {
      intrinsic->setCalledFunction(module.getOrInsertFunction(
          intrinsic->getCalledFunction()->getName(), intrinsic->getFunctionType()));
    }
  }
}

}  // namespace anybf16::legalize
