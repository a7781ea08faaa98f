#include "anybf16/legalize.hpp"

#include <llvm/ADT/APFloat.h>
#include <llvm/IR/Module.h>

#include <algorithm>

#include "stages.hpp"

namespace anybf16::legalize {
namespace {

bool may_flush(const llvm::Function& function) {
  return function.getDenormalMode(llvm::APFloat::IEEEsingle()) != llvm::DenormalMode::getIEEE();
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
  Job job{module, options, triple.isSPIROrSPIRV() || triple.getArch() == llvm::Triple::UnknownArch};
  job.options.flushes_denormals |= std::ranges::any_of(module, may_flush);

  const auto last_stage = options.supports == Support::none ? erase_bfloat : guard_bitcasts;
  for (const auto stage : {find_problems, expand_atomics, expand_reductions, lower_operations,
                           split_odd_vectors, last_stage}) {
    stage(job);
    if (!job.problems.empty()) break;
  }
  return job.problems;
}

}  // namespace anybf16::legalize
