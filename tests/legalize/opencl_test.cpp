// Legalized kernels give exact results on the OpenCL runtime that OCL_ICD_VENDORS selects.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bitset>

#include "support/builtins.hpp"
#include "support/kernels.hpp"
#include "support/opencl_program.hpp"
#include "support/random_program.hpp"
#include "support/tools.hpp"

namespace anybf16::test {
namespace {

OpenclProgram legalized(const std::string& ir, const std::string& supports, bool flushes) {
  const Workspace workspace;
  workspace.write("in.ll", ir);
  workspace.run(fmt::format("anybf16-legalize in.ll -o out.spv --supports {} {}", supports,
                            flushes ? "--flushes-denormals" : ""));
  workspace.run("spirv-val out.spv");
  return OpenclProgram(workspace.read("out.spv"), flushes ? "-cl-denorms-are-zero" : "");
}

Launch launch_of(OpenclProgram& program) {
  return [&program](int index, std::size_t items, const auto& in, std::span<std::byte> out) {
    std::vector arguments = {Argument::value(index)};
    for (std::size_t i = 0; i < 3; ++i) arguments.push_back(Argument::array(in[i % in.size()]));
    arguments.push_back(Argument::array(out));
    // One size of work-group, because PoCL compiles the kernel again for each.
    program.run("run", items, 1, arguments);
  };
}

using Setting = std::tuple<std::string, bool, int>;

class OnDevice : public testing::TestWithParam<Setting> {};

TEST_P(OnDevice, EveryOperationIsExact) {
  const auto& [supports, flushes, length] = GetParam();
  const std::vector<Operation> all = operations(length);
  OpenclProgram program = legalized(module_of(all, length, Target::opencl), supports, flushes);
  expect_exact(all, length, launch_of(program));
}

std::string name_of_setting(const testing::TestParamInfo<Setting>& setting) {
  const auto& [supports, flushes, length] = setting.param;
  return fmt::format("{}_{}_{}", supports, flushes ? "flushing" : "ieee", length);
}

auto settings(const std::vector<int>& lengths) {
  using testing::Values;
  return testing::Combine(Values("none", "storage"), testing::Bool(), testing::ValuesIn(lengths));
}

INSTANTIATE_TEST_SUITE_P(Usual, OnDevice, settings({scalar, 2}), name_of_setting);
INSTANTIATE_TEST_SUITE_P(Exhaustive, OnDevice, settings({1, 4, 5, 16}), name_of_setting);

class BuiltinsOnDevice : public testing::TestWithParam<Setting> {};

TEST_P(BuiltinsOnDevice, AreExact) {
  const auto& [supports, flushes, length] = GetParam();
  const std::vector<Operation> all = builtins(length);
  OpenclProgram program = legalized(module_of(all, length, Target::opencl), supports, flushes);
  expect_exact(all, length, launch_of(program));
}

INSTANTIATE_TEST_SUITE_P(Usual, BuiltinsOnDevice,
                         testing::Values(Setting{"none", true, scalar},
                                         Setting{"storage", false, 3}),
                         name_of_setting);
INSTANTIATE_TEST_SUITE_P(Exhaustive, BuiltinsOnDevice, settings({scalar, 2, 3, 8}),
                         name_of_setting);

// The other operations on one element are in the exhaustive run.
TEST(Device, MovesVectorsOfOneElement) {
  OpenclProgram program = legalized(module_of(moves(1), 1, Target::opencl), "none", false);
  expect_exact(moves(1), 1, launch_of(program));
}

class RandomOnDevice : public testing::TestWithParam<std::tuple<std::string, unsigned>> {};

TEST_P(RandomOnDevice, AgreesWithTheScalarLibrary) {
  const auto& [supports, seed] = GetParam();
  const RandomProgram random(seed, Target::opencl, /*signalling_nans=*/supports == "none");
  OpenclProgram program = legalized(random.ir, supports, /*flushes=*/seed & 1);
  for (const RandomProgram::Function& function : random.functions) {
    std::vector<std::uint16_t> values = function.before;
    program.run(function.name, function.calls, 1, {Argument::array(values)});
    EXPECT_EQ(function.difference(values), "");
  }
}

auto seeds(unsigned first, unsigned end) {
  return testing::Combine(testing::Values("none", "storage"), testing::Range(first, end));
}

std::string name_of_seed(const testing::TestParamInfo<RandomOnDevice::ParamType>& setting) {
  return fmt::format("{}_{}", std::get<0>(setting.param), std::get<1>(setting.param));
}

// Seed 7 shows PoCL's loss of the sign bit, if the bitcasts from bfloat are not disguised.
INSTANTIATE_TEST_SUITE_P(Usual, RandomOnDevice, seeds(7, 8), name_of_seed);
INSTANTIATE_TEST_SUITE_P(Exhaustive, RandomOnDevice, seeds(0, 12), name_of_seed);

// Otherwise the flushing runs above would show nothing.
TEST(Device, DoesFlushSubnormalsWhenAsked) {
  const Workspace workspace;
  workspace.write("in.ll", module_of({{"fmul", "multiply", "%r = fmul bfloat %a, %b"}}, scalar,
                                     Target::opencl));
  workspace.run("anybf16-legalize in.ll -o out.spv");
  OpenclProgram program(workspace.read("out.spv"), "-cl-denorms-are-zero");
  std::array<std::uint16_t, 1> smallest_normal = {0x0080};
  std::array<std::uint16_t, 1> half = {0x3f00};
  std::array<std::uint16_t, 1> product = {1};
  launch_of(program)(
      0, 1, {as_writable_bytes(std::span(smallest_normal)), as_writable_bytes(std::span(half))},
      as_writable_bytes(std::span(product)));
  EXPECT_EQ(product[0], 0);
}

TEST(Device, LosesNoAtomicUpdateUnderContention) {
  const std::string ir = R"(
    declare spir_func i64 @_Z13get_global_idj(i32)
    define spir_kernel void @run(ptr addrspace(1) %counters, ptr addrspace(1) %seen) {
      %item = call spir_func i64 @_Z13get_global_idj(i32 0)
      %index = and i64 %item, 1023
      %counter = getelementptr bfloat, ptr addrspace(1) %counters, i64 %index
      %old = atomicrmw fadd ptr addrspace(1) %counter, bfloat 1.0 monotonic
      %count = fptoui bfloat %old to i8
      %slot = getelementptr i8, ptr addrspace(1) %seen, i64 %item
      store i8 %count, ptr addrspace(1) %slot
      ret void
    })";
  // Each counter is raised 256 times, which is as far as bfloat16 can count.
  std::vector<std::uint16_t> counters(1024);
  std::vector<std::uint8_t> seen(256 * counters.size());
  legalized(ir, "none", false)
      .run("run", seen.size(), 64, {Argument::array(counters), Argument::array(seen)});

  EXPECT_EQ(counters, std::vector<std::uint16_t>(counters.size(), 0x4380));
  std::vector<std::bitset<256>> counts(counters.size());
  for (std::size_t item = 0; item < seen.size(); ++item) counts[item % 1024].set(seen[item]);
  EXPECT_TRUE(std::ranges::all_of(counts, &std::bitset<256>::all));
}

}  // namespace
}  // namespace anybf16::test
