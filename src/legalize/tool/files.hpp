#pragma once

// Reading and writing modules. Every function here throws Error on failure.

#include <memory>
#include <string>

#include "anybf16/legalize.hpp"

namespace llvm {
class AsmParserContext;
class LLVMContext;
}  // namespace llvm

namespace anybf16::legalize {

/// The exit status for bad input or usage.
inline constexpr int bad_input = 2;

enum class Format { text, bitcode, spirv };

/// The format that a path's extension names. Standard output, "-", gets text.
Format format_of(const std::string& path);

/// Reads and verifies text or bitcode. For text, `lines` learns where each instruction is.
std::unique_ptr<llvm::Module> read_module(const std::string& path, llvm::LLVMContext& context,
                                          llvm::AsmParserContext& lines);

/// Writes the whole file or none of it. `supports` chooses the SPIR-V extensions.
void write_module(llvm::Module& module, const std::string& path, Support supports);

}  // namespace anybf16::legalize
