// Legalized code gives exact results on CPUs.

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "support/kernels.hpp"
#include "support/random_program.hpp"
#include "support/tools.hpp"

namespace anybf16::test {
namespace {

void expect_exact_on_host(const std::vector<Operation>& list, int length,
                          const std::string& supports) {
  const Workspace workspace;
  workspace.write("in.ll", module_of(list, length, Target::host));
  workspace.run("anybf16-legalize in.ll -o out.ll --no-fp64 --supports " + supports);
  const HostLibrary library(workspace, "out.ll");
  using Array = const std::byte*;
  auto* run = library.function<void(std::size_t, int, Array, Array, Array, std::byte*)>("run");
  const auto launch = [run](int index, std::size_t items, const auto& in,
                            std::span<std::byte> out) {
    for (std::size_t item = 0; item < items; ++item) {
      run(item, index, in[0].data(), in[1 % in.size()].data(), in.back().data(), out.data());
    }
  };
  // The target's own arithmetic makes its own NaNs.
  expect_exact(list, length, launch, {.any_nan = supports == "arithmetic"});
}

TEST(Host, EveryOperationIsExactWithoutTheType) { expect_exact_on_host(operations(8), 8, "none"); }

TEST(Host, EveryOperationIsExactWithStorage) {
  expect_exact_on_host(operations(scalar), scalar, "storage");
}

TEST(Host, VectorsMoveUnchangedWithStorage) { expect_exact_on_host(moves(8), 8, "storage"); }

TEST(Host, EveryOperationIsExactWithNativeArithmetic) {
  expect_exact_on_host(operations(scalar), scalar, "arithmetic");
}

// The offset is far below the last bit of a double or an i64, and still breaks ties.
TEST(Host, TypesWiderThan64BitsRoundOnce) {
  const auto nudged = [](const verify::Operands& x) {
    const float value = std::bit_cast<float>(static_cast<std::uint32_t>(x[0]));
    return exact("cast_float64_to_bfloat16", std::bit_cast<std::uint64_t>(value * (1 + 0x1p-40)));
  };
  const auto shifted = [](const verify::Operands& x) {
    const double value = std::ldexp(static_cast<std::int32_t>(x[0]) + 0x1p-10, 90);
    return x[0] == 0 ? 0x3f80
                     : exact("cast_float64_to_bfloat16", std::bit_cast<std::uint64_t>(value));
  };
  const auto scaled = [](const verify::Operands& x) {
    return exact("ldexp", exact("cast_uint64_to_bfloat16", x[0]), 70);
  };
  expect_exact_on_host(
      {{"fp128", "cast_float32_to_bfloat16",
        "%w = fpext float %a to fp128\n"
        "%n = fmul fp128 %w, 0xL00000000000010003FFF000000000000\n"  // 1 + 2^-100
        "%r = fptrunc fp128 %n to bfloat",
        nudged},
       {"i128", "cast_int32_to_bfloat16",
        "%w = sext i32 %a to i128\n%s = shl i128 %w, 90\n%n = or i128 %s, 1\n"
        "%r = sitofp i128 %n to bfloat",
        shifted},
       {"i256", "cast_uint64_to_bfloat16",
        "%w = zext i64 %a to i256\n%s = shl i256 %w, 70\n%r = uitofp i256 %s to bfloat", scaled},
       {"ldexp.i64", "ldexp",
        "%w = sext i32 %b to i64\n%n = mul i64 %w, 4294967296\n"
        "%r = call bfloat @llvm.ldexp(bfloat %a, i64 %n)",
        [](const verify::Operands& x) {
          return exact("ldexp", x[0], std::clamp(static_cast<std::int32_t>(x[1]), -1, 1) * 1000U);
        }}},
      scalar, "none");
}

// Only bases near 1 have a finite nonzero power for an exponent that is no bfloat16.
TEST(Host, PowiIsExactForLargeExponents) {
  const Workspace workspace;
  workspace.write("in.ll", R"(
    define bfloat @power(bfloat %x, i32 %n) {
      %r = call bfloat @llvm.powi(bfloat %x, i32 %n)
      ret bfloat %r
    })");
  workspace.run("anybf16-legalize in.ll -o out.ll");
  const HostLibrary library(workspace, "out.ll");
  auto* power = library.function<std::uint16_t(std::uint16_t, int)>("power");
  for (std::uint16_t x = 0xbf00; x < 0xc000; ++x) {
    const double base = std::bit_cast<float>(std::uint32_t{x} << 16);
    const int last = static_cast<int>(std::min(135 / std::abs(std::log2(-base)), 25000.0));
    for (int n = -last; n <= last; ++n) {
      const auto precise = std::bit_cast<std::uint64_t>(std::pow(base, n));
      ASSERT_EQ(power(x, n), exact("cast_float64_to_bfloat16", precise)) << base << " ^ " << n;
    }
  }
  EXPECT_EQ(power(0xbf80, std::numeric_limits<int>::max()), 0xbf80);
  EXPECT_EQ(power(0xc000, -std::numeric_limits<int>::max()), 0x8000);
}

class RandomOnHost : public testing::TestWithParam<unsigned> {};

// The low bits of the seed choose the options. Without a triple the module takes SPIR-V's path.
TEST_P(RandomOnHost, AgreesWithTheScalarLibrary) {
  const unsigned seed = GetParam();
  const bool keeps_type = seed & 2;
  const RandomProgram program(seed, Target::host, /*signalling_nans=*/true);
  const Workspace workspace;
  workspace.write("in.ll", (seed & 1 ? host_triple : "") + program.ir);
  workspace.run(fmt::format("anybf16-legalize in.ll -o out.ll --supports {} {}",
                            keeps_type ? "storage" : "none",
                            seed & 4 ? "--flushes-denormals" : ""));
  const HostLibrary library(workspace, "out.ll");
  for (const RandomProgram::Function& function : program.functions) {
    auto* legalized = library.function<void(std::size_t, std::uint16_t*)>(function.name);
    std::vector<std::uint16_t> values = function.before;
    for (std::size_t call = 0; call < function.calls; ++call) legalized(call, values.data());
    EXPECT_EQ(function.difference(values), "");
  }
}

INSTANTIATE_TEST_SUITE_P(Usual, RandomOnHost, testing::Range(0U, 16U));
INSTANTIATE_TEST_SUITE_P(Exhaustive, RandomOnHost, testing::Range(16U, 128U));

/// How many results of `check` are wrong when aarch64/ties.ll, with `opcode` for its fadd, is put
/// through `legalize` and run on an Arm core without bf16.
std::uint64_t aarch64_mismatches(const char* opcode, const char* check,
                                 const std::string& legalize) {
  const std::string sources = ANYBF16_TEST_SOURCES "/aarch64/";
  const Workspace workspace;
  workspace.write("in.ll", replace_all(read_file(sources + "ties.ll"), "fadd", opcode));
  workspace.run(legalize);
  workspace.run(
      "llc -O2 -mtriple=aarch64-linux-gnu -mattr=-bf16 -filetype=obj out.ll -o kernel.o && "
      "clang --target=aarch64-linux-gnu -O1 -ffreestanding -nostdlib -static -fuse-ld=lld "
      "kernel.o " +
      sources + "driver.c -o program");
  const auto emulated = [&](const verify::Batch& batch) {
    const std::size_t size = 2 * batch.size;
    const auto vector = [&](int operand, std::size_t at) {
      const std::string_view all(static_cast<const char*>(batch.operands[operand]), size);
      std::string padded(all.substr(at, 16));
      padded.resize(16);
      return padded;
    };
    std::string input;
    for (std::size_t at = 0; at < size; at += 16) input += vector(0, at) + vector(1, at);
    workspace.write("input", input);
    workspace.run("qemu-execve-aarch64 -cpu neoverse-n1 program <input >output");
    workspace.read("output").copy(static_cast<char*>(batch.result), size);
  };
  // Only rounding is in question, so the back end's NaNs do not count against it.
  return verify::run(verify::check_named(check), emulated, {.any_nan = true}).mismatches;
}

TEST(Aarch64, BreaksTiesWronglyWithoutThePass) {
  const std::uint64_t mismatches = aarch64_mismatches("fadd", "add", "cp in.ll out.ll");
  fmt::print("{} sums are wrong without the pass\n", mismatches);
  EXPECT_GT(mismatches, 0);
}

TEST(Aarch64, IsExactWithThePass) {
  for (const auto& [opcode, check] :
       {std::pair{"fadd", "add"}, {"fsub", "subtract"}, {"fmul", "multiply"}, {"fdiv", "divide"}}) {
    EXPECT_EQ(aarch64_mismatches(opcode, check, "anybf16-legalize in.ll -o out.ll"), 0) << opcode;
    EXPECT_EQ(aarch64_mismatches(opcode, check,
                                 "opt -mtriple=aarch64-linux-gnu in.ll | "
                                 "anybf16-legalize - -o out.ll --supports storage"),
              0)
        << opcode;
  }
}

}  // namespace
}  // namespace anybf16::test
