// Pooling. Neighbouring pixels that have the same taps in the padding form a run, and each tap of a
// run is one row of elements, however few the channels.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/movement/copy.hpp"
#include "backends/cpu/reduce/fold_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "backends/cpu/window/sliding_window.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

/// Some taps of a run.
struct Taps {
  std::int64_t first;  ///< The run's first element in the result.
  std::int64_t length;
  int count;
  const std::byte* const* rows;
  const int* numbers;
  bool are_first;
  bool are_last;
  std::byte* work;  ///< Room for `length` accumulators, twice. It lasts as long as the run.
};

/// Calls `take` with the taps of each run that are not padding, in order and some at a time.
template <class Take>
void for_each_run(const primitive::Window& given, const Tensor& in, const Tensor& out,
                  const Take& take) {
  constexpr int most_taps = 16;
  constexpr std::int64_t run_elements = 512;
  /// With a stride, the pixels of a run must be copied together, which pays only for small ones.
  constexpr std::int64_t most_channels_copied = 32;
  const SlidingWindow window(given, in, out);
  const std::int64_t channels = in.shape(-1);
  const int size = size_of(in.dtype());
  const bool strided = given.strides.back() > 1;
  const std::int64_t longest = strided && channels > most_channels_copied
                                   ? 1
                                   : std::max<std::int64_t>(run_elements / channels, 1);
  const std::int64_t row_bytes = longest * channels * size;

  const auto body = [&](std::int64_t pixel, std::int64_t end) {
    const Scratch scratch{2 * longest * channels * size_of(accumulator_type(in.dtype())),
                          most_taps * row_bytes};
    const std::byte* rows[most_taps];
    int numbers[most_taps];
    for (auto position = window.position(pixel); pixel < end;) {
      const std::int64_t pixels = std::min({window.alike_from(position), longest, end - pixel});
      Taps taps{pixel * channels, pixels * channels, 0, rows, numbers, true, false,
                scratch.region(0)};
      for (int tap = 0; tap < window.tap_count(); ++tap) {
        if (window.is_padding(position, tap)) continue;
        if (taps.count == most_taps) {
          take(taps);
          taps.count = 0;
          taps.are_first = false;
        }
        std::byte* row = in.data() + position.offset + window.tap_offset(tap);
        if (strided && pixels > 1) {
          std::byte* copy = scratch.region(1) + taps.count * row_bytes;
          copy_plane(size, {row, window.pixel_step(), size}, {copy, channels * size, size}, pixels,
                     channels);
          row = copy;
        }
        rows[taps.count] = row;
        numbers[taps.count++] = tap;
      }
      taps.are_last = true;
      take(taps);
      pixel += pixels;
      window.advance(position, pixels);
    }
  };
  parallel_for(out.size() / channels, out.size() / 3.0 * window.tap_count(), body);
}

void pool(const primitive::Pool& work) {
  const FoldKernel fold = reduce_kernels(work.op, work.in.dtype()).across_rows;
  const DType out_type = work.out.dtype();
  for_each_run(work.window, work.in, work.out, [&](const Taps& taps) {
    fold({taps.work, taps.are_first, taps.rows, taps.count, taps.length});
    if (!taps.are_last) return;
    store_accumulators(taps.work, nullptr, work.out.data() + taps.first * size_of(out_type),
                       out_type, taps.length);
  });
}

template <class T>
void find_maxima_of(const primitive::FindMaxima& work) {
  const DType dtype = work.in.dtype();
  for_each_run(work.window, work.in, work.maxima, [&](const Taps& taps) {
    const std::int64_t length = taps.length;
    T* maxima = reinterpret_cast<T*>(taps.work);
    T* values = maxima + length;
    auto* found = work.taps.data<std::int32_t>() + taps.first;
    if (taps.are_first) {
      load_accumulators(work.maxima.data() + taps.first * size_of(dtype), dtype, maxima, length);
      std::fill_n(found, length, -1);
    }
    for (int i = 0; i < taps.count; ++i) {
      load_accumulators(taps.rows[i], dtype, values, length);
      for (std::int64_t j = 0, number = taps.numbers[i]; j < length; ++j) {
        const bool is_nan = std::is_floating_point_v<T> && std::isnan(values[j]);
        found[j] = (found[j] < 0) & ((values[j] == maxima[j]) | is_nan)
                       ? static_cast<std::int32_t>(number)
                       : found[j];
      }
    }
  });
}

void find_maxima(const primitive::FindMaxima& work) {
  visit_accumulator(accumulator_type(work.in.dtype()),
                    [&]<class T>(T) { find_maxima_of<T>(work); });
}

}  // namespace

void add_pool_kernels(Backend& backend) {
  constexpr std::string_view reason = "neighbouring pixels and their channels share vectors";
  backend.add<primitive::Pool>({"pool.runs", reason, pool});
  backend.add<primitive::FindMaxima>({"pool.positions", reason, find_maxima});
}

}  // namespace anybf16::cpu
