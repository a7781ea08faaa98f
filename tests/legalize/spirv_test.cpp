// Every operation becomes SPIR-V that other tools accept.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/kernels.hpp"
#include "support/tools.hpp"

namespace anybf16::test {
namespace {

using Setting = std::tuple<std::string, int>;

void expect_valid(const std::vector<Operation>& list, const std::string& supports, int length) {
  const Workspace workspace;
  workspace.write("in.ll", module_of(list, length, Target::opencl));
  workspace.run("anybf16-legalize in.ll -o legal.ll --supports " + supports);
  workspace.run("opt -O2 -S legal.ll -o optimised.ll");
  for (const char* file : {"legal.ll", "optimised.ll"}) {
    EXPECT_EQ(workspace.read(file).contains("bfloat"), supports != "none");
    EXPECT_NO_THROW(
        workspace.run(fmt::format("llc -filetype=obj {} {} -o out.spv && spirv-val out.spv", file,
                                  supports == "none" ? "" : "--spirv-ext=+SPV_KHR_bfloat16")));
  }
}

class Spirv : public testing::TestWithParam<Setting> {};

TEST_P(Spirv, IsValidAlsoAfterOptimisation) {
  const auto& [supports, length] = GetParam();
  expect_valid(operations(length), supports, length);
}

std::string name_of_setting(const testing::TestParamInfo<Setting>& setting) {
  return fmt::format("{}_{}", std::get<0>(setting.param), std::get<1>(setting.param));
}

auto settings(const std::vector<int>& lengths) {
  return testing::Combine(testing::Values("none", "storage"), testing::ValuesIn(lengths));
}

INSTANTIATE_TEST_SUITE_P(Usual, Spirv, settings({scalar, 1, 3, 4, 5, 32}), name_of_setting);
INSTANTIATE_TEST_SUITE_P(Exhaustive, Spirv, settings({2, 7, 8, 16, 17}), name_of_setting);

// spirv-val does not know this mode's capability, so the tool's own validation is the only one.
TEST(SpirvWithArithmetic, PassesTheToolsValidation) {
  for (const int length : {scalar, 4}) {
    const Workspace workspace;
    workspace.write("in.ll", module_of(operations(length), length, Target::opencl));
    workspace.run("anybf16-legalize in.ll -o out.spv --supports arithmetic");
    EXPECT_NE(workspace.read("out.spv").find("SPV_INTEL_bfloat16_arithmetic"), std::string::npos);
  }
}

// The translator is packaged only for LLVM 19, which cannot parse the newer optimisation hints.
TEST(KhronosTranslator, AcceptsTheLegalizedIr) {
  for (const int length : {scalar, 4}) {
    const Workspace workspace;
    workspace.write("in.ll", replace_all(module_of(operations(length), length, Target::opencl),
                                         "spirv64", "spir64"));
    workspace.run("anybf16-legalize in.ll -o legal.ll");
    std::string text = workspace.read("legal.ll");
    for (const char* hint : {" samesign", " nocreateundeforpoison"}) {
      text = replace_all(text, hint, "");
    }
    workspace.write("llvm19.ll", text);
    EXPECT_NO_THROW(workspace.run(
        "llvm-as-19 llvm19.ll && llvm-spirv-19 llvm19.bc -o out.spv && spirv-val out.spv"));
  }
}

}  // namespace
}  // namespace anybf16::test
