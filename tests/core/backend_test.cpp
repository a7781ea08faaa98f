#include "core/backend.hpp"

#include <gtest/gtest.h>

namespace anybf16 {
namespace {

using primitive::Copy;

std::string_view chosen_kernel(const Aspects& aspects, DType dtype) {
  Backend backend({"test", "", "", {}, aspects});
  const auto nothing = [](const Copy&) {};
  const auto is_bf16 = [](const Copy& work) { return work.to.dtype() == DType::bf16; };
  backend.add<Copy>({"bf16", "", nothing, 1, is_bf16});
  backend.add<Copy>({"native", "", nothing, 2, is_bf16, &Aspects::native_bf16_dot});
  backend.add<Copy>({"generic", "", nothing});

  std::vector<KernelChoice> log;
  const ContextScope scope({.log = &log});
  const Tensor x = Tensor::empty(dtype, {1});
  backend.launch(Copy{x, x});
  return log.at(0).name;
}

TEST(KernelSelector, TakesTheHighestPriorityThatTheDeviceAndTheTypesAllow) {
  EXPECT_EQ(chosen_kernel({.native_bf16_dot = true}, DType::bf16), "native");
  EXPECT_EQ(chosen_kernel({}, DType::bf16), "bf16");
  EXPECT_EQ(chosen_kernel({.native_bf16_dot = true}, DType::f32), "generic");
}

TEST(KernelSelector, AMissingKernelIsAnError) {
  const Tensor x = Tensor::empty(DType::bf16, {1});
  EXPECT_THROW(Backend({"test", "", "", {}, {}}).launch(Copy{x, x}), Error);
}

}  // namespace
}  // namespace anybf16
