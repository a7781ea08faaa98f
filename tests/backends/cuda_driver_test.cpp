// The calls to CUDA's driver, against mock_cuda.cpp.
#include <gtest/gtest.h>

#include <vector>

#include "anybf16/array.hpp"
#include "anybf16/device.hpp"
#include "anybf16/error.hpp"

extern "C" const int* mock_context_counts();

namespace anybf16 {
namespace {

std::vector<int> contexts() { return {mock_context_counts(), mock_context_counts() + 4}; }

TEST(MockCuda, OpensOnlyWhatIsAskedForAndWorksInItsContext) {
  const float values[] = {1, 2, 3};
  const Tensor x = to_device(Tensor::borrow(values, DType::f32, {3}), "cuda:3");
  EXPECT_EQ(to_host(x).data<float>()[2], 3);
  EXPECT_NO_THROW(to_host(add(x, x)));
  EXPECT_EQ(contexts(), (std::vector{0, 0, 0, 1}));

  EXPECT_THROW(find_device("cuda:1"), Error);
  EXPECT_EQ(contexts(), (std::vector{0, 0, 0, 1}));

  std::vector<std::string> names;
  for (const Device& device : devices()) {
    if (device.name.starts_with("cuda")) names.push_back(device.name);
  }
  EXPECT_EQ(names, (std::vector<std::string>{"cuda:2", "cuda:3"}));
  EXPECT_EQ(contexts(), (std::vector{0, 0, 1, 1}));
}

}  // namespace
}  // namespace anybf16
