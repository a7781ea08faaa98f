// What devices report is true, and what goes wrong on one is told.
#include <gtest/gtest.h>

#include "anybf16/array.hpp"
#include "backends/gpu/drivers.hpp"
#include "backends/gpu/launch.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"

namespace anybf16::gpu {
namespace {

TEST(Aspects, F64AndSubnormalsAreAsReported) {
  for (const Device& device : devices()) {
    SCOPED_TRACE(device.name);
    const UseDevice scope(device.name);
    const auto through_a_product = [](double value, DType dtype) {
      return ops::to_double(matmul(ops::full({1}, value, dtype), ops::full({1}, 1, dtype)));
    };
    EXPECT_EQ(through_a_product(0x1p-140, DType::f32) != 0, device.aspects.f32_subnormals);
    if (device.aspects.f64) {
      EXPECT_EQ(through_a_product(1 + 0x1p-50, DType::f64), 1 + 0x1p-50);
    } else {
      EXPECT_THROW(through_a_product(1, DType::f64), Error);
    }
  }
}

TEST(Aspects, ADeviceWithF16AddsHalves) {
  const std::string code = R"(
    #ifndef __CUDACC_RTC__
    #pragma OPENCL EXTENSION cl_khr_fp16 : enable
    #endif
    KERNEL(1) twice(long first_group, TENSOR(float16, x)) {
    #ifdef __CUDACC_RTC__
      asm("add.f16 %0, %0, %0;" : "+h"(x[0]));
    #else
      x[0] = as_ushort(as_half(x[0]) + as_half(x[0]));
    #endif
    })";
  for (const Device& device : devices()) {
    if (!device.aspects.f16 || device.name == "cpu") continue;
    const UseDevice scope(device.name);
    const Tensor x = to_device(ops::scalar(1.5, DType::f16), device.name);
    Launch("steps", "twice", 1).prepend(code).tensor(x).run_items(1, 1);
    EXPECT_EQ(ops::to_double(x), 3) << device.name;
  }
}

TEST(Aspects, ProductsUseNativeUnitsJustWhereThoseAreReportedAndAllowed) {
  for (const Device& device : devices()) {
    const Tensor ones = to_device(ops::copy(ops::full({64, 64}, 1, DType::bf16)), device.name);
    for (const bool reproducible : {true, false}) {
      std::vector<KernelChoice> log;
      const ContextScope scope({&ops::backend_named(device.name), 0, reproducible, &log});
      EXPECT_EQ(ops::to_double(ops::matmul(ones, ones, DType::bf16).at(0, 5).at(0, 7)), 64);
      EXPECT_EQ(log.at(0).name == "product.tiled.dot", device.aspects.native_bf16_dot);
      EXPECT_EQ(log.at(0).name == "product.matrix_units",
                device.aspects.native_bf16_matrix && !reproducible);
      EXPECT_EQ(log.at(0).name == "product.f16_matrix_units",
                device.aspects.f16_matrix && !reproducible);
    }
  }
}

/// A real OpenCL device that claims a native conversion, which is `conversion`, and can be lost.
class Pretender final : public Driver {
 public:
  explicit Pretender(const std::string& conversion)
      : real_(opencl_drivers()[0].open()),
        prefix_("#define intel_convert_bfloat16_as_ushort(x) (ushort)(" + conversion + ")\n") {}

  DriverInfo info() const override {
    DriverInfo info = real_->info();
    info.device.aspects.native_bf16_conversion = true;
    info.compiler += prefix_;
    return info;
  }
  Handle allocate(std::size_t bytes) override { return real_->allocate(bytes); }
  void release(Handle buffer) noexcept override { real_->release(buffer); }
  void write(Handle buffer, std::span<const std::byte> from) override {
    real_->write(buffer, from);
  }
  void read(Handle buffer, std::size_t offset, std::span<std::byte> to) override {
    real_->read(buffer, offset, to);
  }
  void wait() override {
    real_->wait();
    require(!lost, "the device was lost");
  }
  void flush() override { real_->flush(); }
  std::string compile(const std::string& source) override {
    return real_->compile(prefix_ + source);
  }
  Handle load(const std::string& binary) override { return real_->load(binary); }
  Handle find_kernel(Handle module, const std::string& name) override {
    return real_->find_kernel(module, name);
  }
  void launch(Handle kernel, std::int64_t groups, int size,
              std::span<std::uint64_t> arguments) override {
    real_->launch(kernel, groups, size, arguments);
  }

  bool lost = false;

 private:
  std::unique_ptr<Driver> real_;
  std::string prefix_;
};

/// Rounds to nearest even, but has its own NaN, as real instructions do.
const std::string exact =
    "isnan(x) ? 0x7fff : (as_uint(x) + 0x7fff + (as_uint(x) >> 16 & 1)) >> 16";

std::uint16_t rounded_on(const Gpu& gpu, std::uint32_t bits) {
  const ContextScope scope({.backend = &gpu});
  return *cast(Tensor::borrow(&bits, DType::f32, {}), DType::bf16).data<std::uint16_t>();
}

TEST(SelfTest, ANativeConversionIsUsedOnlyIfItIsExact) {
  const std::string flushing = "(as_uint(x) & 0x7f800000) == 0 ? as_uint(x) >> 31 << 15 : " + exact;
  for (const std::string& conversion :
       {exact, flushing, std::string("as_uint(x) >> 16"), std::string("no such name")}) {
    SCOPED_TRACE(conversion);
    const Gpu& gpu = *new Gpu(std::make_unique<Pretender>(conversion));
    EXPECT_EQ(gpu.device().aspects.native_bf16_conversion, conversion == exact);
    EXPECT_EQ(gpu.device().notes.empty(), conversion == exact);
    EXPECT_EQ(rounded_on(gpu, 0x3f818000), 0x3f82);
    EXPECT_EQ(rounded_on(gpu, 0x00030000), 0x0003);
    EXPECT_EQ(rounded_on(gpu, 0xff800001), 0x7fc0);
  }
}

TEST(Faults, ALostDeviceIsNamed) {
  const Gpu& gpu = *new Gpu(std::make_unique<Pretender>(exact));
  static_cast<Pretender&>(gpu.driver()).lost = true;
  try {
    rounded_on(gpu, 0);
    FAIL() << "no error";
  } catch (const Error& error) {
    EXPECT_EQ(error.what(),
              "cast: device opencl:0 (" + gpu.device().hardware + "): the device was lost");
  }
}

}  // namespace
}  // namespace anybf16::gpu
