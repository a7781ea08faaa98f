#include "anybf16/legalize.hpp"

#include <llvm/ADT/APFloat.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "metadata.hpp"
#include "stages.hpp"

namespace anybf16::legalize {
namespace {

bool may_flush(const llvm::Function& function) {
  return function.getDenormalMode(llvm::APFloat::IEEEsingle()) != llvm::DenormalMode::getIEEE();
}

/// Whether the target's back end aborts on as little as passing a bfloat to a function.
bool cannot_hold_bfloat(const llvm::Triple& triple) {
  return triple.isPPC() || triple.isSystemZ() || triple.isWasm() || triple.isMIPS() ||
         triple.isSPARC() || triple.isVE() || triple.getArch() == llvm::Triple::r600;
}

}  // namespace

std::optional<Support> support_named(std::string_view name) {
  if (name == "none") return Support::none;
  if (name == "storage") return Support::storage;
  if (name == "arithmetic") return Support::arithmetic;
  return std::nullopt;
}

std::string to_string(const Problem& problem) {
  std::string text = problem.file;
  if (problem.line != 0) text += ":" + std::to_string(problem.line);
  if (!problem.function.empty()) text += ": in function '" + problem.function + "'";
  return text + ": " + problem.message;
}

std::vector<Problem> run(llvm::Module& module, const Options& options) {
  const llvm::Triple& triple = module.getTargetTriple();
  Job job{.module = module,
          .options = options,
          .for_spirv = triple.isSPIROrSPIRV() || triple.getArch() == llvm::Triple::UnknownArch,
          .for_spirv_back_end = triple.isSPIRV() && triple.getOS() == llvm::Triple::UnknownOS};
  job.options.flushes_denormals |=
      std::ranges::any_of(module, may_flush) ||
      has_execution_mode(module, ExecutionMode::denorm_flush_to_zero, 32);
  if (cannot_hold_bfloat(triple)) job.options.supports = Support::none;

  const auto last_stage = job.options.supports == Support::none ? erase_bfloat : confine_bfloat;
  for (const auto stage : {find_problems, lower_builtins, mend_async_copies, expand_masked_accesses,
                           expand_atomics, expand_reductions, lower_operations, relax_constrained,
                           split_odd_vectors, update_metadata, last_stage}) {
    stage(job);
    if (!job.problems.empty()) break;
  }
  return job.problems;
}

}  // namespace anybf16::legalize
