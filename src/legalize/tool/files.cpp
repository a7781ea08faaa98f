#include "files.hpp"

#include <llvm/Bitcode/BitcodeWriter.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/IRReader/IRReader.h>
#include <llvm/Support/SourceMgr.h>

#include "anybf16/error.hpp"
#include "spirv.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

void verify(const Module& module, const std::string& complaint) {
  std::string details;
  raw_string_ostream stream(details);
  if (verifyModule(module, &stream))
    throw Error(complaint + ": " + StringRef(details).rtrim().str());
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
                failure.getMessage().str() +
                "; the input must be LLVM IR that LLVM " LLVM_VERSION_STRING
                " can read: its own text, or "
                "bitcode from it or an older release, whose llvm-as makes bitcode of its text");
  }
  verify(*module, path + ": invalid IR");
  return module;
}

void write_module(Module& module, const std::string& path, Support supports) {
  verify(module, "internal error, please report it: the legalized module is invalid");
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  switch (format_of(path)) {
    case Format::text: module.print(stream, nullptr); break;
    case Format::bitcode: WriteBitcodeToFile(module, stream); break;
    case Format::spirv: bytes = compile_to_spirv(module, supports); break;
  }
  llvm::Error failure = writeToOutput(path, [&](raw_ostream& file) {
    file << bytes;
    return llvm::Error::success();
  });
  if (failure) throw Error("cannot write " + toString(std::move(failure)));
}

}  // namespace anybf16::legalize
