// NVRTC, by way of the host's compiler. Its sanitizers make each access to memory call
// accesses.cpp.
#include <fmt/format.h>
#include <nvrtc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <regex>
#include <span>
#include <stdexcept>

#include "image.hpp"
#include "release.hpp"
#include "settings.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are NVIDIA's.
struct _nvrtcProgram {
  std::string source;
  std::string log;
  std::string cubin;
  std::string ptx;
};
// NOLINTEND(readability-identifier-naming)

namespace stand_in {
namespace {

/// As NVRTC 12.9 and 13.0 list them.
std::vector<int> architectures() {
  if (major_of(release()) == 12)
    return {50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 120, 121};
  return {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
}

/// Replaces each statement that starts with `start` and matches `pattern` by `replacement(match)`.
template <class Replacement>
void rewrite(std::string& code, std::string_view start, const std::regex& pattern,
             const Replacement& replacement) {
  for (std::size_t at = 0; (at = code.find(start, at)) != code.npos;) {
    std::cmatch match;
    if (!std::regex_search(&code[at], match, pattern, std::regex_constants::match_continuous))
      throw std::runtime_error("the stand-in cannot read this: " + code.substr(at, 80));
    code.replace(at, match.length(), replacement(match));
  }
}

/// Turns each statement of inline PTX into a call of the function that is named after its opcode.
void translate_ptx(std::string& code, int sm) {
  static const std::map<std::string, int> first_architecture = {
      {"add.f16", 53}, {"cvt.rn.bf16.f32", 80}, {"fma.rn.bf16", 80}};
  static const std::regex statement(R"re(asm\("(\S+) ([^"]*);"([^;]*)\);)re");
  static const std::regex constraint(R"re("[=+]?[hrlfd]"\(([^()]*)\))re");
  static const std::regex control(
      R"re(asm volatile\("griddepcontrol\.(wait|launch_dependents);"[^)]*\))re");
  rewrite(code, "asm volatile(", control, [&](const std::cmatch& match) {
    if (sm < 90) throw std::runtime_error(fmt::format("sm_{} has no griddepcontrol", sm));
    return match[1] == "wait" ? "stand_in::await_previous()" : "";
  });
  rewrite(code, "asm(", statement, [&](const std::cmatch& match) {
    std::string opcode = match[1];
    const auto known = first_architecture.find(opcode);
    if (known == first_architecture.end() || sm < known->second)
      throw std::runtime_error(fmt::format("sm_{} has no instruction {}", sm, opcode));
    std::ranges::replace(opcode, '.', '_');
    const std::vector<std::string> operands(
        std::cregex_token_iterator(match[3].first, match[3].second, constraint, 1), {});
    std::string arguments;
    for (const std::string& reference : split(match.str(2), ", "))
      arguments += "," + operands.at(std::stoi(reference.substr(1)));
    return fmt::format("stand_in::{}({});", opcode, arguments.substr(1));
  });
}

void export_kernels(std::string& code) {
  static const std::regex head(R"(__global__ void __launch_bounds__\((.*?)\)\s*(\w+)\()");
  std::string exports;
  rewrite(code, "__global__", head, [&](const std::cmatch& match) {
    exports += fmt::format(
        "extern \"C\" const auto stand_in_kernel_{0} = stand_in::describe<{0}>({0}, {1});\n",
        match.str(2), match.str(1));
    return fmt::format("void {}(", match.str(2));
  });
  code += exports;
}

/// The planted fault "edit:FROM=>TO" changes the source.
std::string edited(std::string source) {
  if (const auto edit = planted("edit")) {
    const std::vector<std::string> sides = split(*edit, "=>");
    if (const std::size_t at = source.find(sides.at(0)); at != source.npos)
      source.replace(at, sides[0].size(), sides.at(1));
  }
  return source;
}

/// A shared library. Throws the compiler's messages.
std::string compile(const std::string& source, int sm, bool contracts) {
  const TemporaryFolder folder;
  const auto run_compiler = [&](const std::string& arguments) {
    const std::string command = fmt::format("cd '{}' && '{}' -std=c++17 -w {} 2> log",
                                            folder.path().string(), HOST_COMPILER, arguments);
    // NOLINTNEXTLINE(bugprone-command-processor): the shell gets only our own words.
    if (std::system(command.c_str()) != 0) throw std::runtime_error(folder.read("log"));
  };
  folder.write("source.cpp", edited(source));
  run_compiler(fmt::format(
      "-E -P -nostdinc -D__CUDA_ARCH__={}0 -include '{}' source.cpp -o source.ii", sm, PRELUDE));
  std::string code = folder.read("source.ii");
  translate_ptx(code, sm);
  export_kernels(code);
  folder.write("source.ii", code);
  run_compiler(fmt::format(
      "-O1 -march=native -ffp-contract={} -fno-math-errno -fno-exceptions -fno-stack-protector "
      "-fno-asynchronous-unwind-tables -fsanitize=thread,alignment -fno-sanitize-recover=alignment "
      "--param=tsan-instrument-func-entry-exit=0 -pipe -fPIC -shared -nostdlib -s "
      "-fno-use-linker-plugin source.ii -o module",
      contracts ? "fast" : "off"));
  return folder.read("module");
}

nvrtcResult compile(_nvrtcProgram& program, std::span<const char* const> options) {
  static const std::regex architecture(R"(--gpu-architecture=(sm|compute)_(\d+))");
  static const std::regex others(
      R"(--std=c\+\+17|--fmad=(true|false)|--device-as-default-execution-space|-w)");
  const std::vector<int> known = architectures();
  Target target{.is_ptx = true, .sm = major_of(release()) == 12 ? 52 : 75, .release = release()};
  bool contracts = true;
  for (const char* option : options) {
    std::cmatch match;
    const bool is_architecture = std::regex_match(option, match, architecture);
    if (is_architecture) target = {match[1] == "compute", std::stoi(match[2]), release()};
    if (is_architecture ? !std::ranges::count(known, target.sm)
                        : !std::regex_match(option, others)) {
      program.log = fmt::format("invalid option {}", option);
      return NVRTC_ERROR_INVALID_OPTION;
    }
    contracts &= option != std::string_view("--fmad=false");
  }
  log(fmt::format("compile {}_{} by NVRTC {}", target.is_ptx ? "compute" : "sm", target.sm,
                  major_of(release())));
  try {
    const std::string library = compile(program.source, target.sm, contracts);
    program.ptx = to_bytes({{true, target.sm, release()}, library});
    if (!target.is_ptx) program.cubin = to_bytes({target, library});
  } catch (const std::exception& error) {
    program.log = error.what();
    return NVRTC_ERROR_COMPILATION;
  }
  return NVRTC_SUCCESS;
}

template <class T, class Value>
nvrtcResult give(T* result, Value value) {
  *result = value;
  return NVRTC_SUCCESS;
}

template <class Range, class T>
nvrtcResult give_all(T* result, const Range& values) {
  std::ranges::copy(values, result);
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace stand_in

using namespace stand_in;

// NOLINTBEGIN(readability-identifier-naming)
const char* nvrtcGetErrorString(nvrtcResult result) {
  if (result == NVRTC_SUCCESS) return "NVRTC_SUCCESS";
  return result == NVRTC_ERROR_COMPILATION ? "NVRTC_ERROR_COMPILATION"
                                           : "NVRTC_ERROR_INVALID_OPTION";
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = major_of(release());
  return give(minor, release() % 1000 / 10);
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give(count, architectures().size()); }
nvrtcResult nvrtcGetSupportedArchs(int* list) { return give_all(list, architectures()); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int,
                               const char* const*, const char* const*) {
  return give(program, new _nvrtcProgram{source, {}, {}, {}});
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return give(program, nullptr);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char* const* options) {
  return compile(*program, {options, options + count});
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t* size) {
  return give(size, p->log.size() + 1);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char* log) { return give_all(log, p->log + '\0'); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t* size) { return give(size, p->cubin.size()); }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char* cubin) { return give_all(cubin, p->cubin); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram p, size_t* size) { return give(size, p->ptx.size()); }
nvrtcResult nvrtcGetPTX(nvrtcProgram p, char* ptx) { return give_all(ptx, p->ptx); }
// NOLINTEND(readability-identifier-naming)
