// Every kernel compiles for CUDA. This needs NVRTC, and no GPU.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <set>

#include "backends/gpu/cuda/compiler.hpp"
#include "backends/gpu/gpu.hpp"
#include "works.hpp"

namespace anybf16::gpu {
namespace {

/// Compiles for real, keeps its buffers in main memory, and runs nothing.
class CompilingDriver final : public Driver {
 public:
  explicit CompilingDriver(int sm) : sm_(sm) {}

  DriverInfo info() const override { return describe_cuda_device("cuda:0", "no GPU", sm_); }
  Handle allocate(std::size_t bytes) override { return std::calloc(bytes, 1); }
  void release(Handle buffer) noexcept override { std::free(buffer); }
  void write(Handle buffer, std::span<const std::byte> from) override {
    std::ranges::copy(from, static_cast<std::byte*>(buffer));
  }
  void read(Handle buffer, std::size_t offset, std::span<std::byte> to) override {
    std::copy_n(static_cast<std::byte*>(buffer) + offset, to.size(), to.begin());
  }
  void wait() override {}
  std::string compile(const std::string& source) override { return compile_for_cuda(source, sm_); }
  Handle load(const std::string& binary) override { return new std::string(binary); }
  void launch(Handle, std::int64_t, int, std::span<std::uint64_t>) override {}

  Handle find_kernel(Handle module, const std::string& name) override {
    EXPECT_NE(static_cast<std::string*>(module)->find(".text." + name), std::string::npos) << name;
    kernels.insert(name);
    return module;
  }

  std::set<std::string> kernels;

 private:
  int sm_;
};

class Nvrtc : public testing::TestWithParam<int> {};

TEST_P(Nvrtc, CompilesEveryKernelForEveryDtype) {
  const Gpu& gpu = *new Gpu(std::make_unique<CompilingDriver>(GetParam()));
  EXPECT_EQ(gpu.device().aspects.native_bf16_conversion, GetParam() >= 80);
  EXPECT_EQ(gpu.device().aspects.native_bf16_arithmetic, GetParam() >= 80);
  // Nothing ran, so the matrix units must have failed their self-test.
  EXPECT_FALSE(gpu.device().aspects.native_bf16_matrix);

  const ContextScope scope({.backend = &gpu});
  for (const DType dtype : all_dtypes) {
    for (const Work& work : works_on(dtype))
      EXPECT_NO_THROW(work.run()) << work.name << " of " << name_of(dtype);
  }
  std::set kernels = static_cast<CompilingDriver&>(gpu.driver()).kernels;
  EXPECT_EQ(kernels.erase("self_test"), GetParam() >= 80);
  EXPECT_EQ(kernels,
            (std::set<std::string>{"delta_rule", "depthwise", "quantized", "gather", "in_runs",
                                   "norm_rows", "pool", "reduce_runs", "rows", "scan", "scatter",
                                   "softmax", "strided", "tiled", "top_k", "unfold"}));
}

INSTANTIATE_TEST_SUITE_P(, Nvrtc, testing::Values(75, 80, 90),
                         [](const auto& info) { return "sm_" + std::to_string(info.param); });

}  // namespace
}  // namespace anybf16::gpu
