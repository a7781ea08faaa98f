#pragma once

// Rewrites LLVM IR that uses `bfloat` for a target that lacks it. Link anybf16_legalize and
// LLVM 22.

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace llvm {
class Instruction;
class Module;
}  // namespace llvm

namespace anybf16::legalize {

/// What the target can do with `bfloat` by itself.
enum class Support : std::uint8_t {
  none,        ///< Nothing: every bfloat becomes an i16 with the same bits.
  storage,     ///< Hold and move it, as under SPV_KHR_bfloat16.
  arithmetic,  ///< Also add, subtract, multiply, divide, negate and compare it.
};

/// Parses "none", "storage" or "arithmetic".
std::optional<Support> support_named(std::string_view name);

struct Options {
  Support supports = Support::none;
  /// Keep results exact even if the device takes f32 subnormals for zero. Implied if a function's
  /// denormal attributes say that it may.
  bool flushes_denormals = false;
};

/// Something that cannot be legalized.
struct Problem {
  std::string file;
  unsigned line = 0;     ///< From the debug information; 0 if there is none.
  std::string function;  ///< Empty outside a function.
  std::string message;
  /// The culprit, if it is an instruction of the module as it was passed in.
  const llvm::Instruction* instruction = nullptr;
};

/// "kernel.cl:12: in function 'scale': ..."
std::string to_string(const Problem& problem);

/// Legalizes a valid module in place, for the target of its triple, or for SPIR-V if it has none.
/// If there are problems it returns them all, and the module must not be compiled.
[[nodiscard]] std::vector<Problem> run(llvm::Module& module, const Options& options = {});

}  // namespace anybf16::legalize
