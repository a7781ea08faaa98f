#include "anybf16/tensor.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace anybf16 {
namespace {

/// The address of each element, in row-major order.
std::vector<const std::byte*> addresses(const Tensor& x) {
  if (x.rank() == 0) return {x.data()};
  std::vector<const std::byte*> all;
  for (std::int64_t i = 0; i < x.shape(0); ++i) {
    for (const std::byte* address : addresses(x.at(0, i))) all.push_back(address);
  }
  return all;
}

Dims random_factors(std::int64_t count, std::mt19937& random) {
  Dims shape;
  while (shape.size() < 3) {
    const std::int64_t extent = 1 + random() % 6;
    if (count % extent != 0) continue;
    shape.push_back(extent);
    count /= extent;
  }
  return shape + Dims{count};
}

TEST(Tensor, AReshapedViewHasTheSameElementsInTheSameOrder) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  int strided_views = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    Tensor x = Tensor::empty(DType::bf16, random_factors(72, random));
    x = x.move_axis(random() % 4, random() % 4);
    if (trial % 3 == 0) x = x.flip(random() % 4);
    if (trial % 5 == 0) x = x.slice(0, 0, 1).broadcast_to(x.shape());
    const auto view = x.try_reshape(random_factors(72, random));
    EXPECT_TRUE(view || !x.is_contiguous());
    if (!view) continue;
    strided_views += x.is_contiguous() ? 0 : 1;
    EXPECT_EQ(addresses(*view), addresses(x));
  }
  EXPECT_GT(strided_views, 50);
}

TEST(Tensor, OnlyAnUnsharedDenseViewOfOurOwnMemoryIsASoleOwner) {
  Tensor x = Tensor::empty(DType::f32, {2, 3});
  EXPECT_TRUE(x.is_sole_owner());
  EXPECT_FALSE(x.transpose({1, 0}).is_sole_owner());
  x = x.transpose({1, 0});
  EXPECT_TRUE(x.is_sole_owner());
  x = x.slice(0, 0, 1).broadcast_to({3, 2});
  EXPECT_FALSE(x.is_sole_owner());

  const float theirs = 0;
  EXPECT_FALSE(Tensor::borrow(&theirs, DType::f32, {1}).is_sole_owner());
}

TEST(Tensor, ImpossibleShapesAndViewsAreRefused) {
  constexpr std::int64_t huge = std::int64_t{1} << 40;
  EXPECT_THROW(Tensor::empty(DType::u8, {huge, huge}), Error);
  EXPECT_THROW(Tensor::empty(DType::u8, {huge, 0, huge}), Error);
  EXPECT_THROW(Tensor::empty(DType::f64, {huge, 1024}), Error);
  EXPECT_THROW(Tensor::empty(DType::u8, {-1}), Error);
  EXPECT_THROW(Dims::filled(max_rank + 1, 1), Error);

  const Tensor x = Tensor::empty(DType::f32, {4, 5});
  EXPECT_THROW(x.slice(0, 2, 3), Error);
  EXPECT_THROW(x.slice(1, 0, 3, INT64_MAX), Error);
  EXPECT_THROW(x.transpose({0, 0}), Error);
  EXPECT_THROW(x.broadcast_to({4, 6}), Error);
  EXPECT_THROW(Tensor::borrow(x.data() + 1, DType::f32, {1}), Error);
}

}  // namespace
}  // namespace anybf16
