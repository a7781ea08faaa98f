#pragma once

// The stages of the legalizer, in the order in which they run.

#include <string>
#include <vector>

#include "anybf16/legalize.hpp"

namespace anybf16::legalize {

/// What the stages share.
struct Job {
  llvm::Module& module;
  Options options;
  /// SPIR-V is the most limited target, so it also stands for an unknown one.
  bool for_spirv;
  std::vector<Problem> problems = {};
};

/// Describes what is wrong with an instruction, and where that is in the source.
Problem problem_at(const llvm::Instruction& instruction, std::string message);

/// Adds a problem for everything that the later stages cannot rewrite. Changes nothing.
void find_problems(Job& job);

/// Turns atomic operations on bfloat into integer ones, with plain bfloat arithmetic between them.
void expand_atomics(Job& job);

/// Turns reductions of bfloat vectors into chains of scalar operations.
void expand_reductions(Job& job);

/// Turns every computation on bfloat that the target lacks into lane code between bitcasts.
void lower_operations(Job& job);

/// Removes the vector lengths that SPIR-V lacks. May add problems.
void split_odd_vectors(Job& job);

/// For Support::none: turns the type itself into i16.
void erase_bfloat(Job& job);

/// For the other modes: keeps a later optimiser from turning the lane code back into bfloat.
void guard_bitcasts(Job& job);

}  // namespace anybf16::legalize
