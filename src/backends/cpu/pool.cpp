#include <cstdint>

#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/fold_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/sliding_window.hpp"
#include "backends/cpu/threads.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

void pool(const primitive::Pool& work) {
  const SlidingWindow window(work.window, work.in, work.out);
  const FoldKernel fold = reduce_kernels(work.op, work.in.dtype()).across_rows;
  const std::int64_t channels = work.in.shape(-1);
  const DType out_type = work.out.dtype();
  const auto body = [&](std::int64_t pixel, std::int64_t end) {
    const Scratch scratch{channels * size_of(accumulator_type(out_type)),
                          window.tap_count() * std::int64_t{sizeof(void*)}};
    const auto** taps = scratch.region<const std::byte*>(1);
    for (auto position = window.position(pixel); pixel < end; ++pixel, window.advance(position)) {
      int count = 0;
      for (int tap = 0; tap < window.tap_count(); ++tap) {
        if (window.is_padding(position, tap)) continue;
        taps[count++] = work.in.data() + position.offset + window.tap_offset(tap);
      }
      fold({scratch.region(0), true, taps, count, channels});
      store_accumulators(scratch.region(0), nullptr,
                         work.out.data() + pixel * channels * size_of(out_type), out_type,
                         channels);
    }
  };
  const std::int64_t pixels = work.out.size() / channels;
  parallel_for(pixels, pixels * (channels / 4.0 + 4) * window.tap_count(), body);
}

}  // namespace

void add_pool_kernels(Backend& backend) {
  backend.add<primitive::Pool>({"pool.channels", "a pixel's channels share vectors", pool});
}

}  // namespace anybf16::cpu
