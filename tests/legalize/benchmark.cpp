// Times the pass against llc, and a legalized axpy against the same kernel on float.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "support/ir_text.hpp"
#include "support/opencl_program.hpp"
#include "support/tools.hpp"

namespace anybf16::test {
namespace {

template <class Work>
double seconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

/// Functions of 100 instructions each. Seven in ten compute on bfloat.
std::string module_of_size(int instructions) {
  constexpr std::array steps = {
      "fadd bfloat %x{0}, %y{0}",
      "fmul bfloat %x{0}, %y{0}",
      "fsub bfloat %x{0}, %y{0}",
      "fdiv bfloat %x{0}, %y{0}",
      "call bfloat @llvm.fmuladd(bfloat %x{0}, bfloat %y{0}, bfloat %x{0})",
      "call bfloat @llvm.maxnum(bfloat %x{0}, bfloat %y{0})",
      "call bfloat @llvm.exp(bfloat %x{0})",
  };
  std::string body;
  for (int round = 0; round < 10; ++round) {
    body += fmt::format(
        "%p{0} = getelementptr bfloat, ptr addrspace(1) %p, i64 {0}\n"
        "%y{0} = load bfloat, ptr addrspace(1) %p{0}\n",
        round);
    for (int step = 7 * round; step < 7 * round + 7; ++step) {
      const std::string text = replace_all(steps[step % 7], "%y{0}", fmt::format("%y{}", round));
      body += fmt::format("%x{} = ", step + 1) + fmt::format(fmt::runtime(text), step) + "\n";
    }
    body += fmt::format("store bfloat %x{}, ptr addrspace(1) %p{}\n", 7 * round + 7, round);
  }
  std::string text = spirv_triple;
  for (int i = 0; i < instructions / 100; ++i) {
    text += fmt::format(
        "define spir_kernel void @f{}(ptr addrspace(1) %p, bfloat %x0) {{\n{}ret void\n}}\n", i,
        body);
  }
  return text;
}

/// The wall time that opt reports for the pass alone.
double pass_seconds(const Workspace& workspace) {
  workspace.run("opt -load-pass-plugin " ANYBF16_PLUGIN
                " -passes=anybf16-legalize -time-passes in.ll -o out.bc 2>&1 | "
                R"(sed -nE 's/.* ([0-9.]+) \([ 0-9.]+%\) +[a-z].*LegalizePass$/\1/p' >time)");
  return std::stod(workspace.read("time"));
}

void time_the_pass() {
  const Workspace workspace;
  fmt::print("{:>12} {:>9} {:>22} {:>22}\n", "instructions", "pass, s", "llc on its output, s",
             "llc on float input, s");
  for (const int size : {50'000, 100'000, 200'000, 400'000}) {
    const std::string text = module_of_size(size);
    workspace.write("in.ll", text);
    workspace.write("float.ll", replace_all(text, "bfloat", "float"));
    const double pass = std::min({pass_seconds(workspace), pass_seconds(workspace)});
    const auto llc = [&](const std::string& file) {
      return seconds([&] { workspace.run("llc -filetype=obj -o out.spv " + file); });
    };
    fmt::print("{:>12} {:>9.3f} {:>22.2f} {:>22.2f}\n", size, pass, llc("out.bc"), llc("float.ll"));
  }
}

/// `Element` has the size of `type`, and `one` is its 1.
template <class Element>
double axpy_milliseconds(const char* type, Element one) {
  constexpr std::size_t count = 1 << 27;
  const Workspace workspace;
  workspace.write("axpy.cl",
                  replace_all(read_file(ANYBF16_TEST_SOURCES "/axpy/axpy.cl"), "__bf16", type));
  workspace.run(
      "clang --target=spirv64 -cl-std=CL3.0 -O1 -S -emit-llvm axpy.cl -o axpy.ll && "
      "anybf16-legalize axpy.ll -o axpy.spv");
  std::vector<Element> ones(count, one);
  const std::vector arguments = {Argument::value(one), Argument::array(ones),
                                 Argument::array(ones)};
  return 1e3 * OpenclProgram(workspace.read("axpy.spv")).run("axpy", count, 0, arguments, 50);
}

}  // namespace
}  // namespace anybf16::test

int main(int argc, char** argv) {
  using namespace anybf16::test;
  const std::string_view which = argc == 2 ? argv[1] : "";
  if (which == "pass") {
    time_the_pass();
  } else if (which == "axpy") {
    fmt::print("axpy on 2^27 elements: bfloat {:.1f} ms, float {:.1f} ms\n",
               axpy_milliseconds<std::uint16_t>("__bf16", 0x3f80),
               axpy_milliseconds("float", 1.0F));
  } else {
    fmt::print(stderr, "usage: legalize_benchmark pass|axpy\n");
    return 2;
  }
}
