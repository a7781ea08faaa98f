#pragma once

#include <llvm/IR/IRBuilder.h>

#include <memory>

#include "stages.hpp"

namespace anybf16::legalize {

/// An IRBuilder that can also emit the functions of bitcode/exports.cpp.
class LaneBuilder : public llvm::IRBuilder<> {
 public:
  /// The job's one builder, set to insert before `instruction`.
  static LaneBuilder& before(llvm::Instruction& instruction, Job& job);

  /// Loads the build of the lane code that suits the job's device.
  explicit LaneBuilder(Job& job);
  ~LaneBuilder();

  /// Applies the export `name` to scalars, or element by element to vectors. A scalar among vectors
  /// stands for every element. Where the export has an i16, arguments and result are bfloat.
  llvm::Value* lane(llvm::StringRef name, llvm::ArrayRef<llvm::Value*> arguments);

  /// `value` as an integer, or vector of them, with the same bits.
  llvm::Value* bits_of(llvm::Value* value);

 private:
  llvm::Value* copy_body(llvm::Function& function, llvm::ArrayRef<llvm::Value*> arguments,
                         llvm::Type* shape);
  llvm::Value* copy(llvm::Instruction& original, llvm::ArrayRef<llvm::Value*> operands,
                    llvm::Type* shape);
  llvm::Value* call_per_element(llvm::Function& function, llvm::ArrayRef<llvm::Value*> arguments,
                                llvm::Type* shape);
  llvm::Value* call(llvm::Function& function, llvm::ArrayRef<llvm::Value*> arguments);
  void adopt(llvm::Function& function);

  Job& job_;
  std::unique_ptr<llvm::Module> library_;
  llvm::StringMap<llvm::Function*> exports_;  ///< Those used so far.
};

}  // namespace anybf16::legalize
