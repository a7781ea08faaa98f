// benchmark_limits THREADS INSTRUCTION_SET prints what this machine can do at most: the FLOP/s of
// f32 FMAs and of the bf16 dot product, and the bytes a second that it reads from memory.
#include <cstring>
#include <string>
#include <thread>
#include <vector>

#include "timing.hpp"

namespace {

template <int bytes>
struct Vector {
  using Floats [[gnu::vector_size(bytes)]] = float;
};

/// The best time in which each of `threads` threads does `work(its number)`.
double seconds_on(int threads, const std::function<void(int)>& work) {
  return best_seconds(
      [&] {
        std::vector<std::jthread> others;
        for (int i = 1; i < threads; ++i) others.emplace_back(work, i);
        work(0);
      },
      0.3);
}

/// FLOP/s of `step`, which does `flops` on each lane, with enough chains to hide its latency.
template <int bytes, class Step>
double peak(int threads, int flops, const Step& step) {
  using Floats = typename Vector<bytes>::Floats;
  constexpr int chains = bytes == 64 ? 24 : 12;
  constexpr int rounds = 4'000'000;
  const auto work = [&](int seed) {
    const Floats factor = Floats{} + 1e-9f * static_cast<float>(seed + 1);
    Floats sums[chains];
    for (int i = 0; i < chains; ++i) sums[i] = Floats{} + static_cast<float>(i);
    for (int round = 0; round < rounds; ++round) {
#pragma GCC unroll 24
      for (Floats& sum : sums) sum = step(sum, factor);
    }
    [[maybe_unused]] volatile Floats result;
    for (const Floats sum : sums) result = sum;
  };
  return 1.0 * threads * rounds * chains * bytes / 4 * flops / seconds_on(threads, work);
}

double read_bandwidth(int threads) {
  constexpr std::int64_t bytes = 256 << 20;
  const auto memory = anybf16::Tensor::empty(anybf16::DType::u8, {bytes});
  std::memset(memory.data(), 1, bytes);
  const auto work = [&](int thread) {
    const std::int64_t count = bytes / threads / 8;
    const std::uint64_t* words = memory.data<std::uint64_t>() + thread * count;
    std::uint64_t all = 0;
    for (std::int64_t i = 0; i < count; ++i) all |= words[i];
    [[maybe_unused]] volatile const std::uint64_t result = all;
  };
  return bytes / seconds_on(threads, work);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  const int threads = std::stoi(argv[1]);
  const std::string_view set = argv[2];
  const auto fma = [](auto sum, auto factor) { return sum * factor + factor; };
  fmt::println("fma {:g}", set == "avx512" ? peak<64>(threads, 2, fma)
                           : set == "avx2" ? peak<32>(threads, 2, fma)
                                           : peak<16>(threads, 2, fma));
#ifdef __AVX512BF16__
  const auto dot = [](auto sum, auto pairs) {
    asm("vdpbf16ps %1, %1, %0" : "+v"(sum) : "v"(pairs));
    return sum;
  };
  if (set == "avx512") fmt::println("dot {:g}", peak<64>(threads, 4, dot));
#endif
  fmt::println("read {:g}", read_bandwidth(threads));
}
