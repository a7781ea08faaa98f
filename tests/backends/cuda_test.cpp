// The real NVRTC compiles every kernel, and keeps all its values in registers. This needs no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <set>

#include "backends/gpu/check/cases.hpp"
#include "backends/gpu/cuda/compiler.hpp"
#include "backends/gpu/gpu.hpp"

namespace anybf16::gpu {
namespace {

constexpr int h100_multiprocessors = 132;

/// Compiles for real, keeps its buffers in main memory, and runs nothing.
class CompilingDriver final : public Driver {
 public:
  struct Kernel {
    std::string name;
    const std::string* binary;
  };

  explicit CompilingDriver(int sm) : compiler_(sm, {newest_cuda, 0}) {}

  DriverInfo info() const override {
    DriverInfo info = compiler_.describe("cuda:0", "no GPU");
    info.compiler += " without spills";
    info.limits.compute_units = h100_multiprocessors;
    info.limits.has_watchdog = false;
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
    require(log.contains("bytes spill"), "the log does not count spills: {}", log);
    require(!std::regex_search(log, std::regex("[1-9][0-9]* bytes spill")), "{}", log);
    return binary;
  }
  Handle load(const std::string& binary) override { return new std::string(binary); }

  Handle find_kernel(Handle module, const std::string& name) override {
    EXPECT_NE(static_cast<std::string*>(module)->find(".text." + name), std::string::npos) << name;
    kernels.insert(name);
    return new Kernel{name, static_cast<std::string*>(module)};
  }

  /// The self-test is made to pass, so that kernels are compiled with the native instructions.
  void launch(Handle kernel, std::int64_t groups, int group_size,
              std::span<std::uint64_t> arguments) override {
    last_kernel = *static_cast<Kernel*>(kernel);
    last_threads = groups * group_size;
    if (last_kernel.name != "self_test") return;
    auto* passed = std::bit_cast<std::uint8_t*>(arguments[1]);
    std::fill_n(passed + arguments[0] * group_size, groups * group_size, 1);
  }

  std::set<std::string> kernels;
  Kernel last_kernel{};
  std::int64_t last_threads = 0;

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
  EXPECT_EQ(kernels,
            (std::set<std::string>{
                "append",    "columns", "delta_rule", "depthwise", "quantized",   "quantized_tiled",
                "gather",    "in_runs", "norm_rows",  "pool",      "reduce_runs", "rows",
                "scan",      "scatter", "score",      "softmax",   "strided",     "tiled",
                "to_halves", "top_k",   "unfold",     "weigh"}));
}

std::string card_name(const testing::TestParamInfo<int>& info) {
  return fmt::format("sm_{}", info.param);
}

INSTANTIATE_TEST_SUITE_P(, Nvrtc, testing::Values(52, 61, 70, 75, 80, 90), card_name);

/// What NVIDIA's compiler makes of the kernels that take most of a model's time.
class NvrtcMachineCode : public testing::TestWithParam<int> {
 protected:
  struct Code {
    std::string text;
    std::int64_t threads;

    std::int64_t count(const std::string& instruction) const {
      const std::regex pattern(" " + instruction + " ");
      return std::distance(std::sregex_iterator(text.begin(), text.end(), pattern), {});
    }
  };

  /// Of the kernel that multiplies `rows` rows by a square matrix of weights.
  Code product_of(std::int64_t rows) const {
    constexpr std::int64_t side = 4096;
    const ContextScope scope({.backend = &gpu_});
    const auto matrix = [&](std::int64_t m) {
      return gpu_.buffers().empty(DType::bf16, {m, side});
    };
    gpu_.launch(primitive::Matmul{matrix(rows), matrix(side).move_axis(0, 1), {}, matrix(rows)});

    const auto& driver = static_cast<CompilingDriver&>(gpu_.driver());
    const std::string path = fmt::format("{}sm_{}_{}", testing::TempDir(), GetParam(), rows);
    std::ofstream(path) << *driver.last_kernel.binary;
    const std::string command = fmt::format("'{0}' --print-code '{1}' > '{1}.txt'", NVDISASM, path);
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor): our own text
    std::ifstream listing(path + ".txt");
    return {{std::istreambuf_iterator(listing), {}}, driver.last_threads};
  }

  const Gpu& gpu_ = *new Gpu(std::make_unique<CompilingDriver>(GetParam()));
};

TEST_P(NvrtcMachineCode, AVectorProductHasEnoughWideLoadsInFlightToFillAnH100) {
  // Its bandwidth of 3.35 TB/s times a latency of 600 ns.
  constexpr std::int64_t bytes_in_flight = 2'010'000;
  const Code code = product_of(1);
  // The listing has each load twice: before the loop, and in it.
  const std::int64_t loads = code.count(R"(LDG\.E\.128\S*)") / 2;
  EXPECT_GE(code.threads * loads * widest_load, bytes_in_flight);
  EXPECT_GE(code.threads, h100_multiprocessors * 128);  // One for each of its lanes.
  EXPECT_EQ(code.count(R"(LDG\.E\.U16\S*)"), 0);
}

TEST_P(NvrtcMachineCode, TilesMakeWideLoadsAndEightFmasForEachLoadFromSharedMemory) {
  for (const std::int64_t rows : {64, 4096}) {
    const Code code = product_of(rows);
    EXPECT_GE(code.count(R"(LDG\.E\.128\S*)"), 2);
    EXPECT_GT(code.count(R"(LDS\S*)"), 0);
    EXPECT_GE(code.count("FFMA"), 8 * code.count(R"(LDS\S*)"));
  }
}

INSTANTIATE_TEST_SUITE_P(, NvrtcMachineCode, testing::Values(75, 90), card_name);

}  // namespace
}  // namespace anybf16::gpu
