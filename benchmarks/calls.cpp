// The C++ interface, on the inputs that the Python benchmarks use: what is left without Python.
#include <fmt/base.h>

#include "anybf16/array.hpp"
#include "anybf16/device.hpp"
#include "timing.hpp"

int main() {
  using namespace anybf16;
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
        fmt::print(" {:.2f} |", best_seconds(call, 0.1) * 1e6);
      }
      fmt::println("");
    }
  }
}
