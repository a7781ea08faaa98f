// anybf16-legalize IN -o OUT

#include <llvm/AsmParser/AsmParserContext.h>
#include <llvm/IR/LLVMContext.h>
#include <llvm/IR/Module.h>

#include <CLI/CLI.hpp>
#include <iostream>

#include "anybf16/error.hpp"
#include "anybf16/legalize.hpp"
#include "files.hpp"
#include "spirv.hpp"

namespace anybf16::legalize {
namespace {

/// Without debug information, the nearest thing to a source line is the line of the IR.
void print(std::vector<Problem> problems, const std::string& input,
           const llvm::AsmParserContext& lines) {
  std::string previous;
  for (Problem& problem : problems) {
    const auto place = lines.getInstructionLocation(problem.instruction);
    if (problem.line == 0 && place) {
      problem.file = input;
      problem.line = place->Start.Line + 1;
    }
    // One source line is often several instructions.
    const std::string text = to_string(problem);
    if (text != std::exchange(previous, text)) std::cerr << text << '\n';
  }
}

int legalize_file(const std::string& input, const std::string& output, const Options& options) {
  const Format format = format_of(output);
  llvm::LLVMContext context;
  llvm::AsmParserContext lines;
  const std::unique_ptr<llvm::Module> module = read_module(input, context, lines);
  if (format == Format::spirv) target_spirv(*module);
  if (std::vector<Problem> problems = run(*module, options); !problems.empty()) {
    print(std::move(problems), input, lines);
    return bad_input;
  }
  write_module(*module, output, options.supports);
  return 0;
}

}  // namespace
}  // namespace anybf16::legalize

int main(int argc, char** argv) {
  using namespace anybf16::legalize;
  std::string input;
  std::string output;
  std::string supports = "none";
  Options options;

  CLI::App app("Rewrites LLVM IR that uses bfloat for a target that lacks it.", "anybf16-legalize");
  app.set_version_flag("--version", ANYBF16_VERSION);
  app.add_option("IN", input, "LLVM IR as text or bitcode; - for standard input")->required();
  app.add_option("-o,--output", output, "A .ll, .bc or .spv file; - for text on standard output")
      ->required();
  app.add_option("--supports", supports,
                 "What the target can do with bfloat: none, storage or arithmetic")
      ->capture_default_str();
  app.add_flag("--no-fp64", "The target lacks double. Changes nothing: no rewrite ever adds one");
  app.add_flag("--flushes-denormals", options.flushes_denormals,
               "Stay exact on a device that flushes f32 subnormals");
  try {
    app.parse(argc, argv);
    const std::optional<Support> support = support_named(supports);
    if (!support) {
      throw anybf16::Error("--supports " + supports + ": choose none, storage or arithmetic");
    }
    options.supports = *support;
    return legalize_file(input, output, options);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : bad_input;
  } catch (const anybf16::Error& error) {
    std::cerr << "anybf16-legalize: " << error.what() << '\n';
    return bad_input;
  }
}
