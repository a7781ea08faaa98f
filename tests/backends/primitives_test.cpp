// Primitive by dtype by device, so that no back end ships with a gap. The CPU, whose results the
// Python tests compare with NumPy, is the reference for the others.
#include <gtest/gtest.h>

#include <cstring>

#include "anybf16/device.hpp"
#include "ops/devices.hpp"
#include "ops/host.hpp"
#include "ops/movement.hpp"
#include "works.hpp"

namespace anybf16 {
namespace {

void expect_same(const Tensor& actual, const Tensor& expected) {
  ASSERT_EQ(to_string(actual), to_string(expected));
  if (actual.dtype() != DType::f64) {
    EXPECT_EQ(std::memcmp(actual.data(), expected.data(), actual.bytes()), 0);
    return;
  }
  // Each device has its own library of f64 functions.
  for (std::int64_t i = 0; i < actual.size(); ++i) {
    const double want = expected.data<double>()[i];
    ASSERT_NEAR(actual.data<double>()[i], want, 1e-6 * std::abs(want));
  }
}

class EveryDevice : public testing::TestWithParam<DType> {};

TEST_P(EveryDevice, RunsEveryPrimitiveWithTheBitsOfTheCpu) {
  ASSERT_GT(devices().size(), 1) << "there is only the CPU";
  for (const Work& work : works_on(GetParam())) {
    const Tensor expected = ops::contiguous(work.run());
    for (const Device& device : devices()) {
      if (GetParam() == DType::f64 && !device.aspects.f64) continue;
      SCOPED_TRACE(work.name + " on " + device.name);
      Tensor result;
      {
        const UseDevice scope(device.name);
        result = work.run();
      }
      EXPECT_EQ(ops::backend_of(result).device().name, device.name);
      expect_same(ops::contiguous(to_host(result)), expected);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryDevice, testing::ValuesIn(all_dtypes),
                         [](const auto& info) { return std::string(name_of(info.param)); });

}  // namespace
}  // namespace anybf16
