// The strided copy: slice, concat, pad, transpose and expand.
#include "backends/cpu/movement/copy.hpp"

#include <array>
#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/movement/copy.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

template <class T>
T* element_at(const Plane& plane, std::int64_t row, std::int64_t column) {
  return reinterpret_cast<T*>(plane.data + row * plane.row_stride + column * plane.column_stride);
}

/// The rows of `from` are contiguous, or each repeat one element. Partial vectors are slow, so this
/// takes the widest that fits a row, and the last of a row overlaps the one before.
template <class D>
void copy_rows(D d, Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  using T = hn::TFromD<D>;
  constexpr std::int64_t n = lanes_of<D>;
  if constexpr (n > 1) {
    if (columns < n) return copy_rows(hn::Half<D>(), from, to, rows, columns);
  }
  const auto write_rows = [&](const auto& vector_at) HWY_ATTR {
    const std::int64_t last = columns - n;
    for (std::int64_t row = 0; row < rows; ++row) {
      const auto source = vector_at(element_at<T>(from, row, 0));
      T* target = element_at<T>(to, row, 0);
      for (std::int64_t i = 0; i < last; i += n) hn::StoreU(source(i), d, target + i);
      hn::StoreU(source(last), d, target + last);
    }
  };
  if (from.column_stride == 0) {
    write_rows([d](const T* row) HWY_ATTR {
      return [repeated = hn::Set(d, *row)](std::int64_t) HWY_ATTR { return repeated; };
    });
  } else if (columns * std::int64_t{sizeof(T)} <=
             1024) {  // Here a call would take longer than the copy.
    write_rows([d](const T* row) HWY_ATTR {
      return [d, row](std::int64_t i) HWY_ATTR { return hn::LoadU(d, row + i); };
    });
  } else {
    for (std::int64_t row = 0; row < rows; ++row)
      std::memcpy(element_at<T>(to, row, 0), element_at<T>(from, row, 0), columns * sizeof(T));
  }
}

/// Between two to four contiguous `lines` of `length` elements, `stride` bytes apart, and the array
/// in which they take turns. The lines are at least a vector long.
template <bool to_lines, class T>
void copy_interleaved(T* lines, std::int64_t stride, std::int64_t count, std::int64_t length,
                      T* mixed) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t n = lanes_of<decltype(d)>;
  for (std::int64_t start = 0; start < length; start += n) {
    const std::int64_t i = std::min(start, length - n);
    const auto line = [&](int k) { return lines + k * stride / std::int64_t{sizeof(T)} + i; };
    const auto get = [&](int k) HWY_ATTR { return hn::LoadU(d, line(k)); };
    T* part = mixed + i * count;
    if constexpr (to_lines) {
      hn::Vec<decltype(d)> v0, v1, v2, v3;  // NOLINT(readability-isolate-declaration)
      if (count == 2) {
        hn::LoadInterleaved2(d, part, v0, v1);
      } else if (count == 3) {
        hn::LoadInterleaved3(d, part, v0, v1, v2);
        hn::StoreU(v2, d, line(2));
      } else {
        hn::LoadInterleaved4(d, part, v0, v1, v2, v3);
        hn::StoreU(v2, d, line(2));
        hn::StoreU(v3, d, line(3));
      }
      hn::StoreU(v0, d, line(0));
      hn::StoreU(v1, d, line(1));
    } else if (count == 2) {
      hn::StoreInterleaved2(get(0), get(1), d, part);
    } else if (count == 3) {
      hn::StoreInterleaved3(get(0), get(1), get(2), d, part);
    } else {
      hn::StoreInterleaved4(get(0), get(1), get(2), get(3), d, part);
    }
  }
}

constexpr std::int64_t least_square = 4;

/// `from` is contiguous down its columns and `to` along its rows. It goes in the largest squares
/// that fit, from `least_square` on. The last of each row and column overlaps the one before.
template <class D>
void copy_transposed(D d, Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  using T = hn::TFromD<D>;
  constexpr std::int64_t n = lanes_of<D>;
  if constexpr (n > least_square) {
    if (std::min(rows, columns) < n) return copy_transposed(hn::Half<D>(), from, to, rows, columns);
  }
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

/// From rows that run backwards, and are at least a vector long.
template <class T>
void copy_reversed(Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t n = lanes_of<decltype(d)>;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t start = 0; start < columns; start += n) {
      const std::int64_t i = std::min(start, columns - n);
      hn::StoreU(hn::Reverse(d, hn::LoadU(d, element_at<T>(from, row, i + n - 1))), d,
                 element_at<T>(to, row, i));
    }
  }
}

template <class T>
void copy_plane_of(Plane from, Plane to, std::int64_t rows, std::int64_t columns) {
  constexpr std::int64_t size = sizeof(T);
  if (rows == 0 || columns == 0) return;
  const hn::ScalableTag<T> d;
  const auto interleaves = [&](std::int64_t count, std::int64_t length, std::int64_t mixed_stride) {
    return count >= 2 && count <= 4 && length >= lanes_of<decltype(d)> &&
           mixed_stride == count * size;
  };
  T* const source = element_at<T>(from, 0, 0);
  T* const target = element_at<T>(to, 0, 0);
  if (columns == 1) {  // One row is quicker than many of one element.
    std::swap(rows, columns);
    for (Plane* plane : {&from, &to}) std::swap(plane->row_stride, plane->column_stride);
  }
  if (to.column_stride == size) {
    if (from.row_stride == size && interleaves(columns, rows, to.row_stride))
      return copy_interleaved<false>(source, from.column_stride, columns, rows, target);
    if (from.row_stride == size && interleaves(rows, columns, from.column_stride))
      return copy_interleaved<true>(target, to.row_stride, rows, columns, source);
    if (from.column_stride == size || from.column_stride == 0)
      return copy_rows(d, from, to, rows, columns);
    if (from.row_stride == size && std::min(rows, columns) >= least_square)
      return copy_transposed(hn::CappedTag<T, HWY_REGISTERS / 2>(), from, to, rows, columns);
    if (from.column_stride == 2 * size && columns >= lanes_of<decltype(d)>)
      return copy_alternate<T>(from, to, rows, columns);
    if (from.column_stride == -size && columns >= lanes_of<decltype(d)>)
      return copy_reversed<T>(from, to, rows, columns);
  }
  if (rows > columns) {  // The longer loop goes inside.
    std::swap(rows, columns);
    for (Plane* plane : {&from, &to}) std::swap(plane->row_stride, plane->column_stride);
  }
  for (std::int64_t row = 0; row < rows; ++row) {
    HWY_UNROLL(4)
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
