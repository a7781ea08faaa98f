// The strided copy: slice, concat, pad, transpose and expand.
#include "backends/cpu/copy.hpp"

#include <array>
#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/target.hpp"
#include "backends/cpu/threads.hpp"
#include "core/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/copy.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

template <class T>
T* element_at(const Plane& plane, std::int64_t row, std::int64_t column) {
  return reinterpret_cast<T*>(plane.data + row * plane.row_stride + column * plane.column_stride);
}

template <class T>
void copy_rows(Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  const hn::ScalableTag<T> d;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* source = element_at<T>(from, row, 0);
    T* target = element_at<T>(to, row, 0);
    if (from.column_stride != 0 && columns * sizeof(T) > 1024) {
      std::memcpy(target, source, columns * sizeof(T));
      continue;
    }
    if (from.column_stride != 0) {  // For a short row, the call would take longer than the copy.
      for (std::int64_t i = 0; i < columns; i += lanes_of<decltype(d)>)
        store(load(d, source + i, columns - i), d, target + i, columns - i);
      continue;
    }
    const auto repeated = hn::Set(d, *source);
    for (std::int64_t i = 0; i < columns; i += lanes_of<decltype(d)>) {
      store(repeated, d, target + i, columns - i);
    }
  }
}

/// `from` is contiguous down its columns and `to` along its rows. Needs at least one whole square:
/// the last square of each row and column overlaps the one before.
template <class D>
void copy_transposed(D d, Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  using T = hn::TFromD<D>;
  constexpr std::int64_t n = lanes_of<D>;
  for (std::int64_t j = 0; j < columns; j += n) {
    const std::int64_t column = std::min(j, columns - n);
    for (std::int64_t i = 0; i < rows; i += n) {
      const std::int64_t row = std::min(i, rows - n);
      hn::Vec<D> square[n];
      HWY_UNROLL(16)
      for (int k = 0; k < n; ++k) square[k] = hn::LoadU(d, element_at<T>(from, row, column + k));
      transpose(d, square);
      HWY_UNROLL(16)
      for (int k = 0; k < n; ++k) hn::StoreU(square[k], d, element_at<T>(to, row + k, column));
    }
  }
}

/// From every other element.
template <class T>
void copy_alternate(Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t n = lanes_of<decltype(d)>;
  for (std::int64_t row = 0; row < rows; ++row) {
    const T* source = element_at<T>(from, row, 0);
    T* target = element_at<T>(to, row, 0);
    for (std::int64_t i = 0; i < columns; i += n) {
      const std::int64_t left = 2 * (columns - i) - 1;
      const auto high = left > n ? load(d, source + 2 * i + n, left - n) : hn::Zero(d);
      store(hn::ConcatEven(d, high, load(d, source + 2 * i, left)), d, target + i, columns - i);
    }
  }
}

template <class T>
void copy_plane_of(Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t size = sizeof(T);
  if (to.column_stride == size) {
    if (from.column_stride == size || from.column_stride == 0) {
      return copy_rows<T>(from, to, rows, columns);
    }
    if (from.column_stride == 2 * size && (rows == 1 || from.row_stride != size))
      return copy_alternate<T>(from, to, rows, columns);
    const hn::CappedTag<T, HWY_REGISTERS / 2> d;
    if (from.row_stride == size && std::min(rows, columns) >= lanes_of<decltype(d)>) {
      return copy_transposed(d, from, to, rows, columns);
    }
  }
  if (rows > columns) {  // The longer loop goes inside.
    std::swap(rows, columns);
    for (Plane* plane : {&from, &to}) std::swap(plane->row_stride, plane->column_stride);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column) {
      *element_at<T>(to, row, column) = *element_at<T>(from, row, column);
    }
  }
}

}  // namespace

void copy_any_plane(int element_size, const Plane& from, const Plane& to, std::int64_t rows,
                    std::int64_t columns) {
  visit_width(element_size, [&]<class T>(T) { copy_plane_of<T>(from, to, rows, columns); });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {
namespace {

void copy(const primitive::Copy& work) {
  const int size = size_of(work.to.dtype());
  const Loop loop(std::array{&work.to, &work.from}, Loop::Order::memory, (16 << 10) / size);
  parallel_for(loop.tile_count(), work.to.bytes() / 12.0, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) {
      const Loop::Tile tile = loop.tile(i);
      copy_plane(size, tile.planes[1], tile.planes[0], tile.rows, tile.columns);
    }
  });
}

}  // namespace

void copy_plane(int element_size, const Plane& from, const Plane& to, std::int64_t rows,
                std::int64_t columns) {
  static const auto kernel = ANYBF16_FOR_ACTIVE_TARGET(copy_any_plane);
  kernel(element_size, from, to, rows, columns);
}

void add_copy_kernels(Backend& backend) {
  backend.add<primitive::Copy>({"copy.tiled", "takes any strides", copy});
}

}  // namespace anybf16::cpu
#endif
