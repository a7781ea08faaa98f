// Weighted sums of a few rows each, as resizing needs.
#include <algorithm>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/reduce/fold_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace anybf16::cpu {
namespace {

void mix_rows(const primitive::MixRows& work) {
  constexpr std::int64_t strip = 2048;
  const std::int64_t count = work.rows.shape(0);
  const std::int64_t taps = work.rows.shape(1);
  const std::int64_t inner = work.in.shape(2);
  const std::int64_t size = size_of(work.in.dtype());
  const FoldKernel add_scaled = product_folds(work.in.dtype()).scaled;
  const auto body = [&](std::int64_t row, std::int64_t end) {
    const Scratch scratch{strip * 4, taps * std::int64_t{sizeof(std::byte*)}};
    auto* sources = scratch.region<const std::byte*>(1);
    for (; row < end; ++row) {
      const std::int64_t first_tap = row % count * taps;
      for (std::int64_t column = 0; column < inner; column += strip) {
        for (std::int64_t tap = 0; tap < taps; ++tap) {
          const std::int64_t source =
              row / count * work.in.shape(1) + work.rows.data<std::int64_t>()[first_tap + tap];
          sources[tap] = work.in.data() + (source * inner + column) * size;
        }
        const std::int64_t columns = std::min(strip, inner - column);
        add_scaled({scratch.region(0), true, sources, static_cast<int>(taps), columns,
                    work.weights.data<float>() + first_tap});
        store_accumulators(scratch.region(0), nullptr,
                           work.out.data<float>() + row * inner + column, DType::f32, columns);
      }
    }
  };
  parallel_for(work.out.size() / inner, static_cast<double>(work.out.size()) * (taps + 2) / 8,
               body);
}

}  // namespace

void add_mix_rows_kernels(Backend& backend) {
  backend.add<primitive::MixRows>(
      {"mix_rows.strips", "the sums of all taps stay in registers", mix_rows});
}

}  // namespace anybf16::cpu
