// The atomic built-ins. They become LLVM's atomic instructions on bfloat, for expand_atomics.

#include <llvm/Transforms/Utils/BasicBlockUtils.h>

#include "atomics.hpp"
#include "builtins/builtins.hpp"
#include "ir.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

constexpr Align alignment = Align::Constant<2>();

/// An order or scope that is not a constant is taken to be the strongest, which serves for any.
struct Synchronisation {
  AtomicOrdering ordering = AtomicOrdering::SequentiallyConsistent;
  SyncScope::ID scope = SyncScope::System;
};

/// `names` has LLVM's name for each scope's number, with "" for the whole system.
SyncScope::ID scope_of(const Value* number, ArrayRef<StringRef> names, const Job& job) {
  const auto* known = dyn_cast<ConstantInt>(number);
  // Other targets have other names.
  if (known == nullptr || known->uge(names.size()) || !job.for_spirv) return SyncScope::System;
  return job.module.getContext().getOrInsertSyncScopeID(names[known->getZExtValue()]);
}

/// For a call whose pointer is followed by a Scope and Memory Semantics.
Synchronisation spirv_synchronisation(const BuiltinCall& call) {
  constexpr unsigned acquire = 0x2;
  constexpr unsigned release = 0x4;
  constexpr unsigned acquire_release = 0x8;
  constexpr unsigned sequentially_consistent = 0x10;
  Synchronisation result{.scope = scope_of(call.arguments[1],
                                           {"", "device", "workgroup", "subgroup", "singlethread"},
                                           call.job)};
  if (const auto* semantics = dyn_cast<ConstantInt>(call.arguments[2])) {
    switch (semantics->getLimitedValue() &
            (acquire | release | acquire_release | sequentially_consistent)) {
      case 0: result.ordering = AtomicOrdering::Monotonic; break;
      case acquire: result.ordering = AtomicOrdering::Acquire; break;
      case release: result.ordering = AtomicOrdering::Release; break;
      case acquire_release: result.ordering = AtomicOrdering::AcquireRelease; break;
      default: break;
    }
  }
  return result;
}

/// Clang numbers OpenCL's memory_order as C's.
AtomicOrdering ordering_of(const Value* memory_order) {
  const auto* known = dyn_cast<ConstantInt>(memory_order);
  for (const auto ordering : {AtomicOrdering::Monotonic, AtomicOrdering::Acquire,
                              AtomicOrdering::Release, AtomicOrdering::AcquireRelease}) {
    if (known != nullptr && known->equalsInt(static_cast<unsigned>(toCABI(ordering)))) {
      return ordering;
    }
  }
  return AtomicOrdering::SequentiallyConsistent;
}

/// For a call that may end in `orders` of memory_order and then a memory_scope.
Synchronisation opencl_synchronisation(const BuiltinCall& call, std::size_t orders) {
  const auto is_integer = [](const Value* argument) { return argument->getType()->isIntegerTy(); };
  const ArrayRef<Value*> options = ArrayRef(call.arguments).drop_until(is_integer);
  constexpr unsigned memory_scope_device = 2;
  Value* scope =
      options.size() > orders
          ? options[orders]
          : ConstantInt::get(Type::getInt32Ty(call.type->getContext()), memory_scope_device);
  Synchronisation result{
      .scope = scope_of(scope, {"singlethread", "workgroup", "device", "", "subgroup"}, call.job)};
  if (options.size() >= orders) {
    result.ordering =
        getMergedAtomicOrdering(ordering_of(options[0]), ordering_of(options[orders - 1]));
  }
  return result;
}

Synchronisation synchronisation_of(const BuiltinCall& call) {
  return call.name.starts_with("__spirv_") ? spirv_synchronisation(call)
                                           : opencl_synchronisation(call, 1);
}

AtomicRMWInst* emit_update(LaneBuilder& builder, const BuiltinCall& call, Synchronisation how) {
  Value* operand = *find_if(call.arguments, [](const Value* x) { return is_bfloat(x->getType()); });
  return builder.CreateAtomicRMW(static_cast<AtomicRMWInst::BinOp>(call.builtin.code),
                                 call.arguments[0], operand, alignment, how.ordering, how.scope);
}

Value* update(LaneBuilder& builder, const BuiltinCall& call) {
  return emit_update(builder, call, synchronisation_of(call));
}

/// The functions of OpenCL 1 order nothing.
Value* relaxed_update(LaneBuilder& builder, const BuiltinCall& call) {
  return emit_update(builder, call, {AtomicOrdering::Monotonic, synchronisation_of(call).scope});
}

Value* load(LaneBuilder& builder, const BuiltinCall& call) {
  const Synchronisation how = synchronisation_of(call);
  LoadInst* result = builder.CreateAlignedLoad(call.type, call.arguments[0], alignment);
  // A load cannot release, just as a failed compare-exchange cannot.
  result->setAtomic(AtomicCmpXchgInst::getStrongestFailureOrdering(how.ordering), how.scope);
  return result;
}

Value* initialise(LaneBuilder& builder, const BuiltinCall& call) {
  return builder.CreateAlignedStore(call.arguments[1], call.arguments[0], alignment);
}

/// Compares bits, not values. Where they differ it writes back what it found, and it never fails
/// spuriously.
Value* compare_exchange(LaneBuilder& builder, const BuiltinCall& call) {
  Value* place_of_expected = call.arguments[1];
  Value* expected = builder.bits_of(
      builder.CreateAlignedLoad(builder.getBFloatTy(), place_of_expected, alignment));
  const auto is_expected = [&](IRBuilder<>& at, Value* found) {
    return at.CreateICmpEQ(at.CreateBitCast(found, expected->getType()), expected);
  };
  AtomicRMWInst* exchange = emit_update(builder, call, opencl_synchronisation(call, 2));
  Value* found = expand_update(*exchange, call.job, [&](IRBuilder<>& loop, Value* old) {
    return loop.CreateSelect(is_expected(loop, old), call.arguments[2], old);
  });

  builder.SetInsertPoint(&call.instruction);
  Value* succeeded = is_expected(builder, found);
  Value* result = builder.CreateZExt(succeeded, call.type);
  builder.SetInsertPoint(SplitBlockAndInsertIfElse(succeeded, call.instruction.getIterator(),
                                                   /*Unreachable=*/false));
  builder.CreateAlignedStore(found, place_of_expected, alignment);
  return result;
}

// A store is an exchange whose result is dropped: SPIR-V needs a loop for either.
constexpr Builtin builtins[] = {
    {"atomic_init", "v:pb", initialise},
    {"atomic_load", "b:p?ii", load},
    {"atomic_store", "v:pb?ii", update, AtomicRMWInst::Xchg},
    {"atomic_exchange", "b:pb?ii", update, AtomicRMWInst::Xchg},
    {"atomic_fetch_add", "b:pb?ii", update, AtomicRMWInst::FAdd},
    {"atomic_fetch_sub", "b:pb?ii", update, AtomicRMWInst::FSub},
    {"atomic_fetch_min", "b:pb?ii", update, AtomicRMWInst::FMin},
    {"atomic_fetch_max", "b:pb?ii", update, AtomicRMWInst::FMax},
    {"atomic_compare_exchange_strong", "i:ppb?iii", compare_exchange, AtomicRMWInst::Xchg},
    {"atomic_compare_exchange_weak", "i:ppb?iii", compare_exchange, AtomicRMWInst::Xchg},

    {"atomic_xchg", "b:pb", relaxed_update, AtomicRMWInst::Xchg},
    {"atomic_add", "b:pb", relaxed_update, AtomicRMWInst::FAdd},
    {"atomic_sub", "b:pb", relaxed_update, AtomicRMWInst::FSub},
    {"atomic_min", "b:pb", relaxed_update, AtomicRMWInst::FMin},
    {"atomic_max", "b:pb", relaxed_update, AtomicRMWInst::FMax},

    {"__spirv_AtomicLoad", "b:pii", load},
    {"__spirv_AtomicStore", "v:piib", update, AtomicRMWInst::Xchg},
    {"__spirv_AtomicExchange", "b:piib", update, AtomicRMWInst::Xchg},
    {"__spirv_AtomicFAddEXT", "b:piib", update, AtomicRMWInst::FAdd},
    {"__spirv_AtomicFMinEXT", "b:piib", update, AtomicRMWInst::FMin},
    {"__spirv_AtomicFMaxEXT", "b:piib", update, AtomicRMWInst::FMax},
};

}  // namespace

ArrayRef<Builtin> atomic_builtins() { return builtins; }

}  // namespace anybf16::legalize
