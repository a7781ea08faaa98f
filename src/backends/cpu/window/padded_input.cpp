#include "backends/cpu/window/padded_input.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "backends/cpu/runtime/threads.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Conv;

/// As much as the windows cover.
Dims padded_shape(const Conv& work) {
  const primitive::Window& window = work.window;
  Dims shape = work.in.shape();
  for (int axis = 0; axis < window.size.size(); ++axis) {
    shape[axis + 1] = (work.out.shape(axis + 1) - 1) * window.strides[axis] + span_of(window, axis);
  }
  // The rows of a tile must not all fall in one set of the cache.
  if (shape.back() % 256 == 0) shape.back() += 32;
  return shape;
}

bool has_whole_pairs(const Conv& work) { return work.in.shape(-1) / work.filter.shape(0) % 2 == 0; }

primitive::Window without_pads(primitive::Window window) {
  window.pads_before = window.pads_after = Dims::filled(window.size.size(), 0);
  return window;
}

}  // namespace

bool PaddedInput::suits(const Conv& work, bool dot) {
  if (work.in.dtype() != DType::bf16 || work.filter.dtype() != DType::bf16) return false;
  const std::int64_t groups = work.filter.shape(0);
  // With many columns, the dot product gains more than gathering costs.
  if (dot && !has_whole_pairs(work) && work.filter.shape(2) > 32) return false;
  const std::int64_t rows = work.out.size() / work.out.shape(-1);
  double elements = 1;
  for (const std::int64_t extent : padded_shape(work)) elements *= static_cast<double>(extent);
  // A larger copy would add much to the peak of memory.
  constexpr double most_elements = 8 << 20;
  return rows >= max_tile_rows && elements <= most_elements &&
         1.5 * elements <= static_cast<double>(rows) * groups * work.filter.shape(1);
}

PaddedInput::PaddedInput(const Conv& work, bool dot)
    : pairs_(dot && has_whole_pairs(work)),
      group_channels_(work.in.shape(-1) / work.filter.shape(0)),
      values_(Tensor::empty(pairs_ ? DType::bf16 : DType::f32, padded_shape(work))),
      unpadded_(without_pads(work.window)),
      window_(unpadded_, values_, work.out),
      offsets_(work.filter.shape(1)) {
  for (int tap = 0; tap < window_.tap_count(); ++tap) {
    const auto first = offsets_.begin() + tap * group_channels_;
    std::iota(first, first + group_channels_,
              static_cast<std::int32_t>(window_.tap_offset(tap) / size_of(values_.dtype())));
  }
  fill(work);
}

void PaddedInput::fill(const Conv& work) {
  const auto convert = pairs_ ? tile_kernels().swap_pairs : tile_kernels().widen;
  const int last = values_.rank() - 2;
  const std::int64_t pixels = values_.shape(last);
  const std::int64_t pixel_bytes = values_.shape(-1) * size_of(values_.dtype());
  const std::int64_t before = std::min(work.window.pads_before.back(), pixels);
  const std::int64_t inside = std::min(work.in.shape(last), pixels - before);
  const std::int64_t in_bytes = work.in.shape(-1) * size_of(DType::bf16);

  // The input's line along the last spatial axis, or null for one of padding.
  const auto source_of = [&](std::int64_t line) -> const std::byte* {
    std::int64_t first = 0;
    std::int64_t stride = work.in.shape(last);
    for (int axis = last - 1; axis > 0; stride *= work.in.shape(axis--)) {
      const std::int64_t at = line % values_.shape(axis) - work.window.pads_before[axis - 1];
      if (at < 0 || at >= work.in.shape(axis)) return nullptr;
      first += at * stride;
      line /= values_.shape(axis);
    }
    return work.in.data() + (first + line * stride) * in_bytes;
  };

  std::vector<int> least(element_count(values_.shape().first(last)), 0xff);
  parallel_for(std::ssize(least), values_.bytes() / 16.0, [&](std::int64_t line, std::int64_t end) {
    for (; line < end; ++line) {
      std::byte* to = values_.data() + line * pixels * pixel_bytes;
      const std::byte* from = source_of(line);
      const std::int64_t filled = from != nullptr ? before + inside : before;
      std::memset(to, 0, before * pixel_bytes);
      std::memset(to + filled * pixel_bytes, 0, (pixels - filled) * pixel_bytes);
      if (from == nullptr) continue;
      const StridedBytes runs = values_.shape(-1) == work.in.shape(-1)
                                    ? StridedBytes{from, 1, inside * in_bytes, 0}
                                    : StridedBytes{from, inside, in_bytes, in_bytes};
      least[line] = convert(runs, to + before * pixel_bytes, pixel_bytes);
    }
  });
  least_exponent_ = std::ranges::min(least);
}

bool PaddedInput::multiply(const TileProduct& tile, std::int64_t group, const Product::Rows& rows,
                           int right_exponent) const {
  if (pairs_ && !dot_is_exact(least_exponent_, right_exponent)) return false;
  IndexedRows left{.offsets = offsets_.data() + rows.first_term};
  const std::byte* first = values_.data() + group * group_channels_ * size_of(values_.dtype());
  SlidingWindow::Position position = window_.position(rows.first);
  for (int r = 0; r < rows.count;) {
    const auto alike = std::min<std::int64_t>(window_.alike_from(position), rows.count - r);
    for (std::int64_t i = 0; i < alike; ++i)
      left.starts[r++] = first + position.offset + i * window_.pixel_step();
    if (r < rows.count) window_.advance(position, alike);
  }
  (pairs_ ? tile_kernels().dot_indexed : tile_kernels().multiply_indexed)(tile, left);
  return true;
}

}  // namespace anybf16::cpu
