// What modes `storage` and `arithmetic` leave of bfloat compiles under LLVM's other back ends.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/kernels.hpp"
#include "support/random_program.hpp"
#include "support/tools.hpp"

namespace anybf16::test {
namespace {

struct BackEnd {
  const char* name;
  const char* triple;
  const char* options;          ///< For llc.
  bool has_arithmetic = false;  ///< Whether the back end compiles a plain fadd or fcmp on bfloat.
};

std::ostream& operator<<(std::ostream& stream, const BackEnd& back_end) {
  return stream << back_end.name;
}

void expect_compiles(const BackEnd& back_end, const std::string& ir, const char* supports) {
  const Workspace workspace;
  workspace.write("in.ll", replace_all(ir, host_triple, ""));
  workspace.run(fmt::format("opt -mtriple={} in.ll | anybf16-legalize - -o legal.ll --supports {}",
                            back_end.triple, supports));
  // A back end that lacks an operation on bfloat may loop for ever.
  for (const char* optimise : {"cat", "opt -O2"}) {
    EXPECT_NO_THROW(workspace.run(
        fmt::format("{} <legal.ll | timeout 60 llc {} -o /dev/null", optimise, back_end.options)));
  }
}

// An optimiser is tempted to select the bfloat that these return, and not its bits.
constexpr const char* returning_functions = R"(
  define <8 x bfloat> @pick(i1 %c, <8 x bfloat> %v) {
    %s = select i1 %c, <8 x bfloat> splat (bfloat 3.0), <8 x bfloat> %v
    ret <8 x bfloat> %s
  }
  define bfloat @twice_from_one_block(i32 %n, bfloat %a, bfloat %b) {
  start:
    switch i32 %n, label %done [i32 0, label %done  i32 1, label %other]
  other:
    br label %done
  done:
    %r = phi nsz bfloat [%a, %start], [%a, %start], [%b, %other]
    ret bfloat %r
  }
  define bfloat @difference(bfloat %a, bfloat %b) {
    %r = fsub bfloat %a, %b
    ret bfloat %r
  })";

class Moves : public testing::TestWithParam<BackEnd> {};

TEST_P(Moves, Compile) {
  const std::string ir = module_of(moves(8), 8, Target::host) + returning_functions;
  expect_compiles(GetParam(), ir, "storage");
  if (GetParam().has_arithmetic) expect_compiles(GetParam(), ir, "arithmetic");
}

class Programs : public testing::TestWithParam<BackEnd> {};

TEST_P(Programs, Compile) {
  for (const int length : {1, 2, 3, 4, 16, 32}) {
    expect_compiles(GetParam(), module_of(moves(length), length, Target::host), "storage");
  }
  for (const int length : {scalar, 8}) {
    std::vector<Operation> list = operations(length);
    // Its constrained intrinsics on float stay, and not every back end has those.
    std::erase_if(list, [](const Operation& x) { return x.name == "constrained.through_float"; });
    expect_compiles(GetParam(), module_of(list, length, Target::host), "storage");
  }
  // The back end for 32-bit Arm cannot pass the 17 elements that a random program passes.
  if (GetParam().name == std::string_view("arm")) return;
  expect_compiles(GetParam(), RandomProgram(0, Target::host, true).ir, "storage");
}

constexpr BackEnd back_ends[] = {
    {"sse2", "x86_64-linux-gnu", "-mattr=+sse2", true},
    {"avx2", "x86_64-linux-gnu", "-mattr=+avx2,+avxneconvert"},
    {"avx512", "x86_64-linux-gnu", "-mattr=+avx512bf16,+avx512vl"},
    {"avx10", "x86_64-linux-gnu", "-mattr=+avx10.2", true},
    {"x86", "i686-linux-gnu", "-mattr=+sse2"},
    {"neon", "aarch64-linux-gnu", "-mattr=+neon", true},
    {"sve", "aarch64-linux-gnu", "-mattr=+bf16,+sve2"},
    {"arm", "armv8.6a-linux-gnueabihf", "-mattr=+bf16,+neon"},
    {"riscv", "riscv64-linux-gnu", "-mattr=+m,+a,+d"},
    {"riscv_vectors", "riscv64-linux-gnu", "-mattr=+m,+a,+v,+zfbfmin,+zvfbfmin"},
    {"loongarch", "loongarch64-linux-gnu", "-mattr=+d,+lsx"},
    {"nvptx", "nvptx64-nvidia-cuda", "-mcpu=sm_80", true},
    {"amdgpu", "amdgcn-amd-amdhsa", "-mcpu=gfx90a", true},
    {"powerpc", "powerpc64le-linux-gnu", ""},
    {"systemz", "s390x-linux-gnu", "-mcpu=z15"},
    {"wasm", "wasm32", ""},
    {"sparc", "sparcv9-linux-gnu", ""},
    {"mips", "mips64el-linux-gnu", ""},
};

INSTANTIATE_TEST_SUITE_P(Usual, Moves, testing::ValuesIn(back_ends),
                         testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Exhaustive, Programs, testing::ValuesIn(back_ends),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace anybf16::test
