#include "files.hpp"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/IR/DiagnosticHandler.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/CrashRecoveryContext.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>

#include "anybf16/error.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

void verify(const Module& module, const std::string& complaint) {
  std::string details;
  raw_string_ostream stream(details);
  if (verifyModule(module, &stream))
    throw Error(complaint + ": " + StringRef(details).rtrim().str());
}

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
void allow_extensions(Support supports) {
  if (supports == Support::none) return;
  const std::array arguments = {
      "anybf16-legalize", supports == Support::storage
                              ? "--spirv-ext=+SPV_KHR_bfloat16"
                              : "--spirv-ext=+SPV_KHR_bfloat16,+SPV_INTEL_bfloat16_arithmetic"};
  cl::ParseCommandLineOptions(arguments.size(), arguments.data());
}

/// Exits at once, since no destructor can be trusted with what the back end left half done.
[[noreturn]] void back_end_failed(void* /*data*/, const char* reason, bool /*is_crash*/) {
  errs() << "anybf16-legalize: LLVM's SPIR-V back end failed on the legalized module: " << reason
         << "; write a .ll file to see what it was given\n";
  std::_Exit(bad_input);
}

void emit_spirv(Module& module, Support supports, raw_pwrite_stream& stream) {
  allow_extensions(supports);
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

Format format_of(const std::string& path) {
  if (path.ends_with(".ll") || path == "-") return Format::text;
  if (path.ends_with(".bc")) return Format::bitcode;
  if (path.ends_with(".spv")) return Format::spirv;
  throw Error(path + ": unknown output format; end the name in .ll, .bc or .spv");
}

std::unique_ptr<Module> read_module(const std::string& path, LLVMContext& context,
                                    AsmParserContext& lines) {
  SMDiagnostic failure;
  std::unique_ptr<Module> module = parseIRFile(path, failure, context, {}, &lines);
  if (module == nullptr) {
    const int line = failure.getLineNo();
    throw Error(path + (line > 0 ? ":" + std::to_string(line) : "") + ": " +
                failure.getMessage().str() + "; the input must be LLVM IR, as text or bitcode");
  }
  verify(*module, path + ": invalid IR");
  return module;
}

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

void write_module(Module& module, const std::string& path, Support supports) {
  verify(module, "internal error, please report it: the legalized module is invalid");
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  switch (format_of(path)) {
    case Format::text: module.print(stream, nullptr); break;
    case Format::bitcode: WriteBitcodeToFile(module, stream); break;
    case Format::spirv: emit_spirv(module, supports, stream); break;
  }
  llvm::Error failure = writeToOutput(path, [&](raw_ostream& file) {
    file << bytes;
    return llvm::Error::success();
  });
  if (failure) throw Error("cannot write " + toString(std::move(failure)));
}

}  // namespace anybf16::legalize
