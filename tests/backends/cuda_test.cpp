// The real NVRTC compiles every kernel, and keeps all its values in registers. This needs no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <regex>
#include <set>

#include "backends/gpu/check/cases.hpp"
#include "backends/gpu/cuda/compiler.hpp"
#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {
namespace {

/// Compiles for real, keeps its buffers in main memory, and runs nothing. A kernel is its name.
class CompilingDriver final : public Driver {
 public:
  explicit CompilingDriver(int sm) : compiler_(sm, {newest_cuda, 0}) {}

  DriverInfo info() const override {
    DriverInfo info = compiler_.describe("cuda:0", "no GPU");
    info.compiler += " without spills";
    return info;
  }
  Handle allocate(std::size_t bytes) override { return std::calloc(bytes, 1); }
  void release(Handle buffer) noexcept override { std::free(buffer); }
  void write(Handle buffer, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(buffer));
  }
  void read(Handle buffer, std::size_t offset, std::span<std::byte> to) override {
    std::copy_n(static_cast<std::byte*>(buffer) + offset, to.size(), to.begin());
  }
  void wait() override {}
  void flush() override {}

  std::string compile(const std::string& source) override {
    const auto [binary, log] = compiler_.compile(source, "--ptxas-options=-v");
    require(log.find("bytes spill") != log.npos, "the log does not count spills: {}", log);
    require(!std::regex_search(log, std::regex("[1-9][0-9]* bytes spill")), "{}", log);
    return binary;
  }
  Handle load(const std::string& binary) override { return new std::string(binary); }

  Handle find_kernel(Handle module, const std::string& name) override {
    EXPECT_NE(static_cast<std::string*>(module)->find(".text." + name), std::string::npos) << name;
    kernels.insert(name);
    return new std::string(name);
  }

  /// The self-test is made to pass, so that kernels are compiled with the native instructions.
  void launch(Handle kernel, std::int64_t groups, int group_size,
              std::span<std::uint64_t> arguments) override {
    if (*static_cast<std::string*>(kernel) != "self_test") return;
    auto* passed = std::bit_cast<std::uint8_t*>(arguments[1]);
    std::fill_n(passed + arguments[0] * group_size, groups * group_size, 1);
  }

  std::set<std::string> kernels;

 private:
  CudaCompiler compiler_;
};

class Nvrtc : public testing::TestWithParam<int> {};

TEST_P(Nvrtc, CompilesEveryKernelForEveryDtypeWithoutSpills) {
  const Gpu& gpu = *new Gpu(std::make_unique<CompilingDriver>(GetParam()));
  EXPECT_EQ(gpu.device().aspects.native_bf16_conversion, GetParam() >= 80);
  EXPECT_EQ(gpu.device().aspects.native_bf16_arithmetic, GetParam() >= 80);
  // Nothing ran, so the matrix units must have failed their self-test.
  EXPECT_FALSE(gpu.device().aspects.native_bf16_matrix);

  const ContextScope scope({.backend = &gpu});
  for (const Case& work : all_cases(gpu.device().aspects))
    EXPECT_NO_THROW(work.run(gpu)) << work.name;
  Device with_f16_units = gpu.device();
  with_f16_units.aspects.f16_matrix = true;
  Backend on_f16_units(with_f16_units);
  add_matrix_unit_kernels(on_f16_units);
  const ContextScope in_any_order({.backend = &gpu, .reproducible = false});
  const Tensor square = gpu.buffers().empty(DType::bf16, {64, 64});
  on_f16_units.launch(primitive::Matmul{square, square.move_axis(0, 1), {}, square});

  std::set kernels = static_cast<CompilingDriver&>(gpu.driver()).kernels;
  EXPECT_EQ(kernels.erase("self_test"), GetParam() >= 80);
  EXPECT_EQ(
      kernels,
      (std::set<std::string>{
          "append",    "columns", "delta_rule",  "depthwise", "quantized", "gather",  "in_runs",
          "norm_rows", "pool",    "reduce_runs", "rows",      "scan",      "scatter", "score",
          "softmax",   "strided", "tiled",       "to_halves", "top_k",     "unfold",  "weigh"}));
}

INSTANTIATE_TEST_SUITE_P(, Nvrtc, testing::Values(52, 61, 70, 75, 80, 90),
                         [](const auto& info) { return "sm_" + std::to_string(info.param); });

}  // namespace
}  // namespace anybf16::gpu
