// Work fits the device: its watchdog, and the limits that its driver reports.
#include <gtest/gtest.h>

#include <cmath>
#include <cstring>

#include "anybf16/array.hpp"
#include "backends/gpu/check/cases.hpp"
#include "frugal_layer.hpp"
#include "ops/devices.hpp"
#include "ops/elementwise.hpp"
#include "ops/indexing.hpp"
#include "ops/linear_attention.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace anybf16::gpu {
namespace {

constexpr DType bf16 = DType::bf16;
constexpr DType f32 = DType::f32;

void expect_the_bits_of_the_cpu(const std::function<Tensor()>& work) {
  ASSERT_GT(devices().size(), 1) << "there is only the CPU";
  const Tensor expected = ops::contiguous(work());
  for (const Device& device : devices()) {
    Tensor actual;
    {
      const UseDevice scope(device.name);
      actual = to_host(ops::contiguous(work()));
    }
    ASSERT_EQ(to_string(actual), to_string(expected));
    EXPECT_EQ(std::memcmp(actual.data(), expected.data(), actual.bytes()), 0) << device.name;
  }
}

// Each of these takes several launches. The CUDA stand-in ends any launch in which one thread makes
// 2^20 accesses, as most of them would in one.

TEST(LongWork, Scan) {
  const Tensor x = sample(f32, {600'000, 2});
  expect_the_bits_of_the_cpu([&] { return ops::scan(Op::add, x, 0); });
}

TEST(LongWork, Scatter) {
  const Tensor updates = sample(f32, {200'000, 2});
  const Tensor rows = sample(DType::i64, {200'000, 1});
  expect_the_bits_of_the_cpu(
      [&] { return ops::scatter_nd(sample(f32, {10, 2}), rows, updates, Op::add); });
}

TEST(LongWork, TopK) {
  const Tensor many_places = sample(bf16, {2, 700});
  expect_the_bits_of_the_cpu([&] { return ops::top_k(many_places, 1, 700, false); });
  const Tensor long_row = sample(f32, {1, 2'500'000});
  long_row.data<float>()[2'400'000] = 5;
  expect_the_bits_of_the_cpu([&] { return ops::top_k(long_row, 1, 3, true); });
}

TEST(LongWork, Pool) {
  const Tensor x = sample(bf16, {1, 2, 401, 400});
  const ops::Window window{{400, 400}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  for (const Op op : {Op::add, Op::maximum})
    expect_the_bits_of_the_cpu([&] { return ops::pool(op, x, window); });
}

TEST(LongWork, LinearAttention) {
  const auto x = [](std::int64_t size, double scale, double shift) {
    return ops::map([=](Expr e) { return e * scale + shift; }, sample(f32, {1, 5000, size}));
  };
  const ops::LinearAttentionInputs in{
      x(32, 1, 0), x(32, 0.05, 0), x(4, 1, 0), x(1, 0.01, -0.05), x(1, 0.1, 0.5), 1, 1, 1};
  expect_the_bits_of_the_cpu([&] {
    Tensor state;
    return ops::linear_attention(in, state);
  });
}

TEST(LongWork, Softmax) {
  constexpr std::int64_t length = (1 << 20) + 5;
  const Tensor x = sample(f32, {2, length});
  for (const auto form : {ops::SoftmaxForm::plain, ops::SoftmaxForm::log})
    expect_the_bits_of_the_cpu([&] { return ops::softmax(x.at(0, 0), 0, form); });
  std::fill_n(x.data<float>(), length, -INFINITY);
  expect_the_bits_of_the_cpu(
      [&] { return ops::softmax(x, 1, ops::SoftmaxForm::zero_if_all_masked); });
}

TEST(LongWork, Norm) {
  constexpr std::int64_t length = (1 << 20) + 5;
  const Tensor x = sample(bf16, {2, length});
  const Tensor scale = sample(f32, {length}, 1);
  const auto rms = [&] { return ops::normalize(x, {}, {}, {1, 1e-5, false, f32}).values; };
  expect_the_bits_of_the_cpu(rms);
  expect_the_bits_of_the_cpu([&] {
    const ops::Normalized y = ops::normalize(x, scale, scale, {1, 1e-5, true, f32, true});
    const auto join = [](Expr value, Expr mean, Expr inverse) { return value * inverse + mean; };
    return ops::map(join, y.values, y.mean, y.inverse_deviation);
  });
}

TEST(LongWork, Products) {
  const Tensor v = sample(bf16, {(1 << 22) + 77});
  expect_the_bits_of_the_cpu([&] { return ops::matmul(v, v, f32); });
  const Tensor a = sample(bf16, {2, 2, 66'000});
  const Tensor b = sample(bf16, {2, 5, 66'000}, 1).move_axis(1, 2);
  expect_the_bits_of_the_cpu([&] { return ops::matmul(a, b, f32, sample(f32, {5})); });
  const Tensor integers = sample(DType::i64, {3, 66'000});
  expect_the_bits_of_the_cpu([&] { return ops::matmul(integers, integers.at(0, 0), DType::i64); });
}

TEST(LongWork, ManyGroups) {
  const Tensor row = sample(bf16, {4096});
  const Tensor column = sample(bf16, {2048, 1}, 1);
  expect_the_bits_of_the_cpu([&] { return add(row, column); });
}

// These need frugal_layer.cpp.

TEST(SmallDevice, KernelsTakeTheGroupsThatFit) {
  // Its first use runs every kernel.
  const Device device = find_device("opencl:0");
  ASSERT_EQ(device.notes.size(), 1);
  EXPECT_NE(device.notes[0].find("no fused multiply-add"), std::string::npos);
  const Tensor x = sample(bf16, {70, 70});
  expect_the_bits_of_the_cpu([&] { return softmax(matmul(x, x)); });
}

Tensor bytes_on_device(std::int64_t count) {
  return to_device(Tensor::empty(DType::u8, {count}), "opencl:0");
}

void expect_refusal(std::int64_t count, std::string_view cause) {
  try {
    bytes_on_device(count);
    FAIL() << "no error";
  } catch (const Error& error) {
    EXPECT_NE(std::string_view(error.what()).find(cause), std::string::npos) << error.what();
  }
}

TEST(SmallDevice, TheLargestBufferCanBeFilledAndIsNamedPastThat) {
  EXPECT_NO_THROW(bytes_on_device(frugal::buffer_bytes));
  expect_refusal(frugal::buffer_bytes + 1, "largest buffer, of 15000000");
}

TEST(SmallDevice, IdleBuffersMakeRoomThoughMemoryIsFoundLate) {
  constexpr std::int64_t half = frugal::memory_bytes / 2;
  for (const std::int64_t count : {half - 3'000'000, half - 1'500'000, half})
    EXPECT_NO_THROW(bytes_on_device(count));
  const Tensor held = bytes_on_device(half + 1'000'000);
  expect_refusal(half + 1'000'000, "out of memory: cannot allocate");
}

}  // namespace
}  // namespace anybf16::gpu
