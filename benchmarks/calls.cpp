// The C++ interface, on the inputs that the Python benchmarks use: what is left without Python.
#include <fmt/base.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <random>

#include "anybf16/array.hpp"
#include "anybf16/device.hpp"

namespace {

using namespace anybf16;

Tensor normal(const Dims& shape) {
  static std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> distribution;
  const Tensor x = Tensor::empty(DType::f32, shape);
  std::generate_n(x.data<float>(), x.size(), [&] { return distribution(random); });
  return cast(x, DType::bf16);
}

double best_microseconds(const std::function<Tensor()>& call) {
  using Clock = std::chrono::steady_clock;
  std::chrono::duration<double, std::micro> best = std::chrono::hours(1);
  for (const auto end = Clock::now() + std::chrono::milliseconds(100); Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    best = std::min<decltype(best)>(best, Clock::now() - start);
  }
  return best.count();
}

}  // namespace

int main() {
  fmt::println(
      "\nCalls from C++, microseconds\n\n| Shape | Threads | add | exp | sum | softmax | matmul |");
  fmt::println("| --- | --- | --- | --- | --- | --- | --- |");
  for (const Dims& shape : {Dims{4, 4}, Dims{256, 256}, Dims{512, 1024}}) {
    const Tensor x = normal(shape);
    const Tensor weights = normal({shape[1], shape[1]});
    for (const int threads : {1, 2}) {
      set_num_threads(threads);
      fmt::print("| {} | {} |", to_string(shape), threads);
      for (const auto& call : std::initializer_list<std::function<Tensor()>>{
               [&] { return add(x, x); }, [&] { return exp(x); }, [&] { return sum(x); },
               [&] { return softmax(x); }, [&] { return matmul(x, weights); }}) {
        fmt::print(" {:.2f} |", best_microseconds(call));
      }
      fmt::println("");
    }
  }
}
