// Work on several threads at once. `make test-sanitizers` also runs these under ThreadSanitizer.
#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <future>
#include <vector>

#include "anybf16/array.hpp"
#include "anybf16/interrupt.hpp"
#include "anybf16/scheduler.hpp"
#include "anybf16/test_data.hpp"

namespace anybf16 {
namespace {

template <class Work>
void on_eight_threads(const Work& work) {
  std::vector<std::future<void>> threads(8);
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  for (auto& thread : threads) thread.get();
}

bool have_same_bits(const Tensor& a, const Tensor& b) {
  return a.shape() == b.shape() && std::memcmp(a.data(), b.data(), a.bytes()) == 0;
}

Tensor filled(double value, const Dims& shape) {
  return contiguous(cast(Operand(value).tensor(), DType::bf16).broadcast_to(shape));
}

TEST(Threads, EightOnOneSchedulerGetTheTokensOfADecoder) {
  const InferenceSession session(std::filesystem::path(ANYBF16_MODELS) / "llama" / "model.onnx");
  const Request request{{1, 2, 3, 1, 2}, {.max_tokens = 6, .temperature = 0.5}};
  const std::vector<Token> expected = Decoder(session).generate(request.prompt, request.options);
  Scheduler scheduler(session, {.speculation = Speculation::always, .max_texts = 3});
  on_eight_threads([&] {
    scheduler.start(request).next();  // Cancelled after one token.
    Generation answer = scheduler.start(request);
    std::vector<Token> tokens;
    while (const std::optional<Choice> choice = answer.next()) tokens.push_back(choice->token);
    EXPECT_EQ(tokens, expected);
    EXPECT_EQ(answer.finish(), Finish::length);
    EXPECT_GT(scheduler.counts().steps, 0);
  });
}

TEST(Threads, EightOnOneSessionGiveTheBitsOfOne) {
  for (const char* name : {"bert", "llama", "qwen35_decode", "resnet"}) {
    const auto folder = std::filesystem::path(ANYBF16_MODELS) / name;
    const InferenceSession session(folder / "model.onnx");
    const Feeds feeds = load_inputs(folder / "test_data_set_0", session.inputs());
    const auto expected = InferenceSession(folder / "model.onnx", {.threads = 1}).run(feeds);
    on_eight_threads([&] {
      for (int run = 0; run < 3; ++run)
        EXPECT_TRUE(std::ranges::equal(session.run(feeds), expected, have_same_bits)) << name;
    });
  }
}

TEST(Threads, CallersShareTheWorkers) {
  const Tensor ones = filled(1, {64, 256});
  const Tensor expected = filled(16, {64, 64});
  on_eight_threads([&] {
    for (int call = 0; call < 50; ++call)
      EXPECT_TRUE(have_same_bits(sqrt(matmul(ones, ones.transpose({1, 0}))), expected));
  });
}

TEST(Threads, AFaultOnAWorkerReachesTheCaller) {
  const Tensor divisors = cast(filled(1, {1 << 20}), DType::i64);
  divisors.data<std::int64_t>()[divisors.size() - 1] = 0;
  for (int call = 0; call < 10; ++call) EXPECT_THROW(divide(divisors, divisors), Error);
}

TEST(Threads, AnotherThreadCanStopTheWork) {
  std::atomic<bool> stop = false;
  auto work = std::async(std::launch::async, [&] {
    const Interruptible interruptible([&] { return stop.load(); });
    for (const Tensor x = filled(1, {1 << 20});;) exp(x);
  });
  stop = true;
  EXPECT_THROW(work.get(), Interrupted);
}

}  // namespace
}  // namespace anybf16
