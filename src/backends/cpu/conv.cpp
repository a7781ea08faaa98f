// Convolution: a product whose left rows are windows, gathered a tile at a time.
#include <algorithm>
#include <cstring>
#include <vector>

#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/fold_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/product.hpp"
#include "backends/cpu/sliding_window.hpp"
#include "backends/cpu/threads.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Conv;

/// One product for each group.
class ConvProduct final : public Product {
 public:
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
    for (int tap = window_.tap_count() - 2; tap >= 0; --tap) {
      if (window_.tap_offset(tap + 1) != window_.tap_offset(tap) + tap_bytes_) continue;
      adjacent_[tap] += adjacent_[tap + 1];
    }
  }

  Item item(std::int64_t group) const override {
    const Tensor& filter = work_.filter;
    const std::int64_t filter_offset = group * filter.stride(0) * size_of(right_type);
    return {work_.in.data() + group * tap_bytes_,
            packed != nullptr ? nullptr : filter.data() + filter_offset, group,
            work_.bias ? work_.bias.data() + group * n * size_of(work_.bias.dtype()) : nullptr,
            work_.out.data() + group * n * size_of(out_type)};
  }

  void find_rows(const Item& item, const Rows& rows, std::byte* room,
                 const std::byte** starts) const override {
    const std::int64_t begin = rows.first_term * size_of(left_type);
    const std::int64_t bytes = rows.terms * size_of(left_type);
    const int first_tap = static_cast<int>(begin / tap_bytes_);
    SlidingWindow::Position position = window_.position(rows.first);
    for (int r = 0; r < rows.count; ++r, window_.advance(position)) {
      starts[r] = room + r * bytes;
      std::int64_t skipped = begin - first_tap * tap_bytes_;
      for (std::int64_t done = 0, tap = first_tap; done < bytes; skipped = 0) {
        const int taps = position.inside ? adjacent_[tap] : 1;
        const std::int64_t run = std::min(taps * tap_bytes_ - skipped, bytes - done);
        const std::byte* source = item.left + position.offset + window_.tap_offset(tap) + skipped;
        if (window_.is_padding(position, tap)) {
          std::memset(room + r * bytes + done, 0, run);
        } else if (run == bytes) {
          starts[r] = source;
        } else {
          std::memcpy(room + r * bytes + done, source, run);
        }
        done += run;
        tap += taps;
      }
    }
  }

 private:
  const Conv& work_;
  SlidingWindow window_;
  std::int64_t tap_bytes_;
  std::vector<int> adjacent_;  // How many taps, from each one on, follow each other in memory.
};

bool is_depthwise(const Conv& work) {
  const Tensor& filter = work.filter;
  return filter.shape(0) == work.in.shape(-1) && filter.shape(2) == 1 && filter.stride(0) == 1 &&
         filter.shape(1) <= contraction_block && PackedWeights::of(filter) == nullptr &&
         filter.dtype() == work.in.dtype() && filter.dtype() != DType::f16;
}

void depthwise(const Conv& work) {
  const SlidingWindow window(work.window, work.in, work.out);
  const FoldKernel add_weighted = product_folds(work.in.dtype()).weighted;
  const std::int64_t channels = work.in.shape(-1);
  const std::int64_t pixel_bytes = channels * size_of(work.in.dtype());
  const DType out_type = work.out.dtype();
  const auto body = [&](std::int64_t pixel, std::int64_t end) {
    const Scratch scratch{channels * size_of(accumulator_type(out_type)), pixel_bytes};
    std::byte* zeros = scratch.region(1);
    std::memset(zeros, 0, pixel_bytes);
    for (auto position = window.position(pixel); pixel < end; ++pixel, window.advance(position)) {
      const std::byte* taps[contraction_block];
      for (int tap = 0; tap < window.tap_count(); ++tap) {
        taps[tap] = window.is_padding(position, tap)
                        ? zeros
                        : work.in.data() + position.offset + window.tap_offset(tap);
      }
      add_weighted({scratch.region(0), true, taps, window.tap_count(), channels, work.filter.data(),
                    work.filter.stride(1)});
      store_accumulators(scratch.region(0), work.bias ? work.bias.data() : nullptr,
                         work.out.data() + pixel * channels * size_of(out_type), out_type,
                         channels);
    }
  };
  parallel_for(work.out.size() / channels, work.out.size() * window.tap_count() / 6.0, body);
}

}  // namespace

void add_conv_kernels(Backend& backend) {
  backend.add<Conv>(
      {"conv.depthwise", "each channel has a filter of its own", depthwise, 4, is_depthwise});
  add_product_kernels<Conv, ConvProduct>(backend);
}

}  // namespace anybf16::cpu
