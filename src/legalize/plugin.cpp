// The pass plugin, for `opt -passes=anybf16-legalize` and `clang -fpass-plugin`.

#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Support/CommandLine.h>

#include "anybf16/legalize.hpp"

using namespace llvm;

namespace anybf16::legalize {
namespace {

constexpr StringRef pass_name = "anybf16-legalize";

// Clang has no way to give a pass parameters, but it forwards -mllvm options.
cl::opt<std::string> default_parameters(
    "anybf16-options", cl::desc("Parameters of anybf16-legalize in the standard pipelines"));

/// Parses a list such as "supports=storage;flushes-denormals".
Expected<Options> parse_options(StringRef parameters) {
  Options options;
  for (StringRef parameter : split(parameters, ';')) {
    const auto [key, value] = parameter.split('=');
    if (const auto support = support_named(value); support && key == "supports") {
      options.supports = *support;
    } else if (parameter == "flushes-denormals") {
      options.flushes_denormals = true;
    } else if (!parameter.empty() && parameter != "no-fp64") {
      return createStringError("unknown parameter '" + parameter +
                               "'; the parameters are supports=none|storage|arithmetic, "
                               "flushes-denormals and no-fp64");
    }
  }
  return options;
}

/// Clang runs the back end even after an error, so nothing may be left for that to abort on.
void fail(Module& module, const Twine& message) {
  module.getContext().emitError(pass_name + ": " + message);
  module.dropAllReferences();
  for (GlobalValue& global : make_early_inc_range(module.global_values())) {
    global.replaceAllUsesWith(PoisonValue::get(global.getType()));
    global.eraseFromParent();
  }
}

class LegalizePass : public PassInfoMixin<LegalizePass> {
 public:
  explicit LegalizePass(StringRef parameters) : parameters_(parameters) {}

  PreservedAnalyses run(Module& module, ModuleAnalysisManager& /*analyses*/) const {
    Expected<Options> options = parse_options(parameters_);
    if (!options) {
      fail(module, toString(options.takeError()));
    } else if (const std::vector<Problem> problems = legalize::run(module, *options);
               !problems.empty()) {
      // As one error, because some drivers exit at the first.
      std::string message = "cannot legalize this module";
      for (const Problem& problem : problems) message += "\n" + to_string(problem);
      fail(module, message);
    }
    return PreservedAnalyses::none();
  }

  static bool isRequired() { return true; }  // NOLINT(readability-identifier-naming): LLVM's name

 private:
  std::string parameters_;
};

void register_pass(PassBuilder& builder) {
  builder.registerPipelineParsingCallback(
      [](StringRef name, ModulePassManager& passes, ArrayRef<PassBuilder::PipelineElement>) {
        if (!PassBuilder::checkParametrizedPassName(name, pass_name)) return false;
        passes.addPass(LegalizePass(name.drop_front(pass_name.size()).trim("<>")));
        return true;
      });
  // First in the pipeline, so that the lane code is optimised and vectorised with the rest.
  builder.registerPipelineStartEPCallback([](ModulePassManager& passes, OptimizationLevel) {
    passes.addPass(LegalizePass(default_parameters));
  });
}

}  // namespace
}  // namespace anybf16::legalize

extern "C" PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "anybf16", ANYBF16_VERSION, anybf16::legalize::register_pass};
}
