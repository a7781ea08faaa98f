// Convolution: a product whose left rows are windows, read from a padded copy or gathered a tile at
// a time.
#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/movement/copy.hpp"
#include "backends/cpu/product/product.hpp"
#include "backends/cpu/reduce/fold_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "backends/cpu/window/padded_input.hpp"
#include "backends/cpu/window/sliding_window.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Conv;

bool is_depthwise(const Conv& work) {
  const Tensor& filter = work.filter;
  return !is_packed(filter) && filter.shape(0) == work.in.shape(-1) && filter.shape(2) == 1 &&
         filter.stride(0) == 1 && filter.shape(1) <= contraction_block &&
         filter.dtype() == work.in.dtype() && filter.dtype() != DType::f16;
}

/// One product for each group.
class ConvProduct final : public Product {
 public:
  static bool has_better_kernel(const Conv& work) { return is_depthwise(work); }
  static const Tensor& left(const Conv& work) { return work.in; }
  static const Tensor& right(const Conv& work) { return work.filter; }
  static std::int64_t rows(const Conv& work) { return work.out.size() / work.out.shape(-1); }

  explicit ConvProduct(const Conv& work)
      : Product(work.in, work.filter, work.out, work.filter.shape(0), rows(work),
                work.out.shape(-1)),
        work_(work),
        window_(work.window, work.in, work.out),
        tap_bytes_(k / window_.tap_count() * size_of(left_type)),
        adjacent_(window_.tap_count(), 1) {
    row_cycles = 10.0 * window_.tap_count();
    for (int tap = window_.tap_count() - 2; tap >= 0; --tap) {
      if (window_.tap_offset(tap + 1) != window_.tap_offset(tap) + tap_bytes_) continue;
      adjacent_[tap] += adjacent_[tap + 1];
    }
  }

  Item item(std::int64_t group) const override {
    const Tensor& filter = work_.filter;
    return {work_.in.data() + group * tap_bytes_,
            packed != nullptr ? nullptr
                              : filter.data() + group * filter.stride(0) * size_of(right_type),
            group,
            work_.bias ? work_.bias.data() + group * n * size_of(work_.bias.dtype()) : nullptr,
            work_.out.data() + group * n * size_of(out_type)};
  }

  void find_rows(const Item& item, const Rows& rows, std::byte* room,
                 const std::byte** starts) const override {
    const std::int64_t begin = rows.first_term * size_of(left_type);
    const std::int64_t bytes = rows.terms * size_of(left_type);
    const std::int64_t first_tap = begin / tap_bytes_;
    const std::int64_t step = window_.pixel_step();
    SlidingWindow::Position position = window_.position(rows.first);
    for (std::int64_t r = 0; r < rows.count;) {
      const std::int64_t alike = std::min(window_.alike_from(position), rows.count - r);
      for (std::int64_t i = r; i < r + alike; ++i) starts[i] = room + i * bytes;
      std::int64_t skipped = begin - first_tap * tap_bytes_;
      for (std::int64_t done = 0, tap = first_tap; done < bytes; skipped = 0) {
        const bool padding = window_.is_padding(position, tap);
        const int taps = position.inside ? adjacent_[tap] : 1;
        const std::int64_t run = std::min(taps * tap_bytes_ - skipped, bytes - done);
        const std::int64_t offset = position.offset + window_.tap_offset(tap) + skipped;
        std::byte* target = room + r * bytes + done;
        if (padding) {
          for (std::int64_t i = 0; i < alike; ++i) std::memset(target + i * bytes, 0, run);
        } else if (run == bytes) {
          for (std::int64_t i = 0; i < alike; ++i) starts[r + i] = item.left + offset + i * step;
        } else {
          copy_plane(1, {const_cast<std::byte*>(item.left + offset), step, 1}, {target, bytes, 1},
                     alike, run);
        }
        done += run;
        tap += taps;
      }
      r += alike;
      window_.advance(position, alike);
    }
  }

  void prepare_tiles(bool dot) override {
    if (PaddedInput::suits(work_, dot)) padded_.emplace(work_, dot);
  }

  bool multiply_in_place(const TileProduct& tile, const Item& item, const Rows& rows,
                         int right_exponent) const override {
    return padded_ && padded_->multiply(tile, item.packed_matrix, rows, right_exponent);
  }

 private:
  const Conv& work_;
  std::optional<PaddedInput> padded_;
  SlidingWindow window_;
  std::int64_t tap_bytes_;
  std::vector<int> adjacent_;  // How many taps, from each one on, follow each other in memory.
};

/// Along the last spatial axis, the windows of neighbouring pixels differ by a fixed distance. So a
/// run of pixels that have the same taps in the padding shares each vector of weights.
void depthwise(const Conv& work) {
  const SlidingWindow window(work.window, work.in, work.out);
  const auto add_weighted = product_folds(work.in.dtype()).weighted;
  const std::int64_t channels = work.in.shape(-1);
  const std::int64_t pixel_bytes = channels * size_of(work.in.dtype());
  const DType out_type = work.out.dtype();
  const std::int64_t sum_bytes = channels * size_of(accumulator_type(out_type));
  const std::int64_t longest = std::clamp<std::int64_t>((16 << 10) / sum_bytes / 8 * 8, 8, 64);
  const auto body = [&](std::int64_t pixel, std::int64_t end) {
    const Scratch scratch{longest * sum_bytes, pixel_bytes, longest * sum_bytes};
    std::byte* zeros = scratch.region(1);
    std::memset(zeros, 0, pixel_bytes);
    std::byte* biases = work.bias ? scratch.region(2) : nullptr;
    for (std::int64_t i = 0; i < std::min(longest, end - pixel) && work.bias; ++i)
      std::memcpy(biases + i * sum_bytes, work.bias.data(), sum_bytes);
    for (auto position = window.position(pixel); pixel < end;) {
      const std::int64_t count = std::min({window.alike_from(position), longest, end - pixel});
      const std::byte* taps[contraction_block];
      std::int64_t steps[contraction_block];
      for (int tap = 0; tap < window.tap_count(); ++tap) {
        const bool padding = window.is_padding(position, tap);
        taps[tap] = padding ? zeros : work.in.data() + position.offset + window.tap_offset(tap);
        steps[tap] = padding ? 0 : window.pixel_step();
      }
      add_weighted({scratch.region(0), taps, steps, window.tap_count(), count, channels,
                    work.filter.data(), work.filter.stride(1)});
      store_accumulators(scratch.region(0), biases,
                         work.out.data() + pixel * channels * size_of(out_type), out_type,
                         count * channels);
      pixel += count;
      window.advance(position, count);
    }
  };
  parallel_for(work.out.size() / channels, work.out.size() * window.tap_count() / 12.0, body);
}

}  // namespace

void add_conv_kernels(Backend& backend) {
  backend.add<Conv>(
      {"conv.depthwise", "each channel has a filter of its own", depthwise, 4, is_depthwise});
  add_product_kernels<Conv, ConvProduct>(backend);
}

}  // namespace anybf16::cpu
