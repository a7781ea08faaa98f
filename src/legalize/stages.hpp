#pragma once

// The stages of the legalizer, in the order in which they run.

#include <memory>
#include <string>
#include <vector>

#include "anybf16/legalize.hpp"

namespace anybf16::legalize {

class LaneBuilder;

/// What the stages share.
struct Job {
  llvm::Module& module;
  Options options;
  /// SPIR-V is the most limited target, so it also stands for an unknown one.
  bool for_spirv;
  /// Whether LLVM's own back end will make OpenCL's SPIR-V of the module. What it cannot compile is
  /// then rewritten for every element type, and not only for bfloat.
  bool for_spirv_back_end;
  std::vector<Problem> problems = {};
  std::shared_ptr<LaneBuilder> lane_builder = nullptr;  ///< Null until lane code is needed.
};

/// Describes what is wrong with an instruction, and where that is in the source.
Problem problem_at(const llvm::Instruction& instruction, std::string message);

/// Adds a problem for everything that the later stages cannot rewrite. Changes nothing.
void find_problems(Job& job);

/// Turns calls of OpenCL's and SPIR-V's built-in functions on bfloat into instructions.
void lower_builtins(Job& job);

/// For SPIR-V: makes async_work_group_copy count elements of bfloat, and come out valid.
void mend_async_copies(Job& job);

/// For SPIR-V: turns masked loads, stores, gathers and scatters into a branch for each element.
void expand_masked_accesses(Job& job);

/// Turns atomic operations on bfloat into integer ones, with plain bfloat arithmetic between them.
void expand_atomics(Job& job);

/// Turns reductions of bfloat vectors into chains of scalar operations.
void expand_reductions(Job& job);

/// Turns every computation on bfloat that the target lacks into lane code between bitcasts.
void lower_operations(Job& job);

/// For SPIR-V: turns the constrained intrinsics on other types into plain operations. May add
/// problems.
void relax_constrained(Job& job);

/// Removes the vectors that SPIR-V lacks. May add problems.
void split_odd_vectors(Job& job);

/// Makes the metadata of kernels agree with their rewritten code. May add a problem.
void update_metadata(Job& job);

/// For Support::none: turns the type itself into i16.
void erase_bfloat(Job& job);

/// For the other modes: moves bfloat values as integers, and keeps a later optimiser from turning
/// that or the lane code back into bfloat.
void confine_bfloat(Job& job);

}  // namespace anybf16::legalize
