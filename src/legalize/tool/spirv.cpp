#include "spirv.hpp"

#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "anybf16/error.hpp"
#include "files.hpp"
#include "metadata.hpp"
#include "validation.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

std::unique_ptr<TargetMachine> spirv_machine(const Triple& triple) {
  LLVMInitializeSPIRVTargetInfo();
  LLVMInitializeSPIRVTarget();
  LLVMInitializeSPIRVTargetMC();
  LLVMInitializeSPIRVAsmPrinter();
  std::string failure;
  const Target* target = TargetRegistry::lookupTarget(triple, failure);
  if (target == nullptr) throw Error("target '" + triple.str() + "': " + failure);
  return std::unique_ptr<TargetMachine>(target->createTargetMachine(triple, "", "", {}, {}));
}

/// The back end takes its extensions only from a command-line option.
void allow_extensions(const Module& module, Support supports) {
  // This one is declared only by a module that has one of its execution modes.
  std::string option = "--spirv-ext=+SPV_KHR_float_controls";
  if (has_execution_mode(module, ExecutionMode::fp_fast_math_default)) {
    option += ",+SPV_KHR_float_controls2";
  }
  if (supports != Support::none) option += ",+SPV_KHR_bfloat16";
  if (supports == Support::arithmetic) option += ",+SPV_INTEL_bfloat16_arithmetic";
  const std::array arguments = {"anybf16-legalize", option.c_str()};
  cl::ParseCommandLineOptions(arguments.size(), arguments.data());
}

/// Exits at once, since no destructor can be trusted with what the back end left half done.
[[noreturn]] void back_end_failed(void* /*data*/, const char* reason, bool /*is_crash*/) {
  errs() << "anybf16-legalize: LLVM's SPIR-V back end failed on the legalized module: " << reason
         << "; write a .ll file to see what it was given\n";
  std::_Exit(bad_input);
}

void run_back_end(Module& module, Support supports, raw_pwrite_stream& stream) {
  allow_extensions(module, supports);
  const std::unique_ptr<TargetMachine> machine = spirv_machine(module.getTargetTriple());
  legacy::PassManager passes;
  machine->addPassesToEmitFile(passes, stream, nullptr, CodeGenFileType::ObjectFile);
  // The back end has three ways to give up on what it does not support, bfloat or not.
  const ScopedFatalErrorHandler handler(back_end_failed);
  CrashRecoveryContext::Enable();
  if (!CrashRecoveryContext().RunSafely([&] { passes.run(module); })) {
    back_end_failed(nullptr, "it crashed", true);
  }
  if (module.getContext().getDiagHandlerPtr()->HasErrors) {
    back_end_failed(nullptr, "see its errors above", false);
  }
}

}  // namespace

void target_spirv(Module& module) {
  Triple triple = module.getTargetTriple();
  if (triple.getArch() == Triple::spir) {
    triple.setArch(Triple::spirv32);
  } else if (triple.getArch() == Triple::spir64 || triple.empty()) {
    triple = Triple("spirv64-unknown-unknown");
  } else if (!triple.isSPIRV()) {
    throw Error(module.getModuleIdentifier() + ": cannot write SPIR-V for target '" + triple.str() +
                "'; compile the source with --target=spirv64, or write .ll or .bc");
  }
  module.setTargetTriple(triple);
  module.setDataLayout(triple.computeDataLayout());
}

std::string compile_to_spirv(Module& module, Support supports) {
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  run_back_end(module, supports, stream);
  if (const std::optional<std::string> complaint = validation_error(bytes.str())) {
    throw Error(
        "LLVM's back end made invalid SPIR-V of the legalized module; write a .ll file to "
        "see what it was given. The validator says: " +
        *complaint);
  }
  return bytes.str().str();
}

}  // namespace anybf16::legalize
