#pragma once

// The built-in functions of OpenCL C, and the SPIR-V instructions that front ends write as calls of
// __spirv_Name or __spirv_ocl_name, where they take or return bfloat.

#include <llvm/IR/Instructions.h>

#include "lane_builder.hpp"
#include "stages.hpp"

namespace anybf16::legalize {

struct Builtin;

/// One call that is being replaced.
struct BuiltinCall {
  const Builtin& builtin;
  const Job& job;
  llvm::CallInst& instruction;
  llvm::StringRef name;  ///< Demangled, with postfixes such as _rtz.
  llvm::Type* type;      ///< Of the result.
  /// A scalar that stands for a vector has been widened already.
  llvm::SmallVector<llvm::Value*> arguments;
};

struct Builtin {
  llvm::StringRef name;  ///< Without postfixes, and without the prefix __spirv_ocl_.
  /// A letter for the result, a colon, and a letter for each argument; those after a `?` may be
  /// left out. A capital has as many elements as the call's first vector, if it has one.
  ///
  ///     B  bfloat            b  scalar bfloat        x  vector of bfloat, of any length
  ///     I  integer           i  scalar integer       p  pointer
  ///     F  float or double   E  i32, an exponent     v  void
  ///
  /// A scalar may stand for an argument B or E.
  llvm::StringRef signature;
  /// Emits what the call does, and returns its result if it has one.
  llvm::Value* (*lower)(LaneBuilder&, const BuiltinCall&);
  /// For `lower`, where it serves several built-ins: a predicate, an opcode or the like.
  unsigned code = 0;
  /// For `lower`: the export of the lane code, if that has another name than the built-in.
  llvm::StringRef lane = {};
};

llvm::ArrayRef<Builtin> math_builtins();
llvm::ArrayRef<Builtin> vector_builtins();
llvm::ArrayRef<Builtin> atomic_builtins();

/// The built-in that the instruction calls on bfloat; null if there is none.
const Builtin* find_builtin(const llvm::Instruction& instruction, const Job& job);

}  // namespace anybf16::legalize
