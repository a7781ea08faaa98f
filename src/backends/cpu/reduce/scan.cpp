// Running sums and products.
#include <algorithm>
#include <cstdint>
#include <functional>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

using primitive::Scan;

constexpr std::int64_t least_columns = 64;

/// Each term waits for the one before, so several rows go side by side. `step` is 1 or -1.
template <int rows, class T, class Combine>
void scan_together(T* x, std::int64_t length, std::int64_t step, Combine combine) {
  T totals[rows];
  for (int r = 0; r < rows; ++r) totals[r] = x[r * length];
  for (std::int64_t i = 1; i < length; ++i) {
    x += step;
    for (int r = 0; r < rows; ++r) x[r * length] = totals[r] = combine(totals[r], x[r * length]);
  }
}

/// Makes the NaNs canonical among `count` elements.
template <class T>
void settle(T* x, std::int64_t count, DType dtype) {
  if (std::is_floating_point_v<T>) store_accumulators(x, nullptr, x, dtype, count);
}

template <class T, class Combine>
void scan_rows_of(const Tensor& values, Combine combine) {
  constexpr int together = 4;
  const std::int64_t length = values.shape(1);
  const std::int64_t step = values.stride(1);
  parallel_for(values.shape(0), values.size() * 2.0, [&](std::int64_t row, std::int64_t end) {
    while (row < end) {
      T* x = values.data<T>() + row * length;
      const int rows = row + together <= end ? together : 1;
      rows > 1 ? scan_together<together>(x, length, step, combine)
               : scan_together<1>(x, length, step, combine);
      settle(step < 0 ? x - (length - 1) : x, rows * length, values.dtype());
      row += rows;
    }
  });
}

/// For lines too short to pay for a call each.
template <class T, class Combine>
void scan_narrow_of(const Tensor& values, Combine combine) {
  const std::int64_t length = values.shape(1);
  const std::int64_t inner = values.shape(2);
  const std::int64_t step = values.stride(1);
  parallel_for(values.shape(0), static_cast<double>(values.size()),
               [&](std::int64_t i, std::int64_t end) {
                 for (; i < end && length > 1; ++i) {
                   T* const first = values.data<T>() + i * length * inner;
                   T* line = first;
                   for (std::int64_t n = 1; n < length; ++n, line += step) {
                     const T* __restrict earlier = line;
                     T* __restrict later = line + step;
                     for (std::int64_t j = 0; j < inner; ++j)
                       later[j] = combine(earlier[j], later[j]);
                   }
                   settle(std::min(first + step, line), (length - 1) * inner, values.dtype());
                 }
               });
}

void scan_rows(const Scan& work) {
  const auto scan_as = [&]<class T>(T) {
    const auto scan = [&](auto combine) {
      work.values.shape(2) == 1 ? scan_rows_of<T>(work.values, combine)
                                : scan_narrow_of<T>(work.values, combine);
    };
    work.op == Op::add ? scan(std::plus<T>()) : scan(std::multiplies<T>());
  };
  // Integers wrap, as the unsigned types do.
  const DType dtype = work.values.dtype();
  if (dtype == DType::i32) return scan_as(std::uint32_t{});
  visit_accumulator(is_float(dtype) ? dtype : DType::u64, scan_as);
}

void scan_columns(const Scan& work) {
  const Tensor& values = work.values;
  const ElementKernel combine = find_element_kernel({work.op, values.dtype(), values.dtype()});
  const int size = size_of(values.dtype());
  const std::int64_t length = values.shape(1);
  const std::int64_t inner = values.shape(2);
  const std::int64_t step = values.stride(1) * size;
  constexpr std::int64_t chunk = 1024;
  const std::int64_t chunks = ceil_div(inner, chunk);
  const auto body = [&](std::int64_t task, std::int64_t end) {
    for (; task < end; ++task) {
      const std::int64_t first = task % chunks * chunk;
      std::byte* row = values.data() + (task / chunks * length * inner + first) * size;
      for (std::int64_t i = 1; i < length; ++i, row += step) {
        std::byte* next = row + step;
        combine({.in = {row, next}, .out = next, .count = std::min(chunk, inner - first)});
      }
    }
  };
  parallel_for(values.shape(0) * chunks, values.size() / 4.0, body);
}

}  // namespace

void add_scan_kernels(Backend& backend) {
  backend.add<Scan>({"scan.rows", "the terms of a scan lie close together", scan_rows, 1,
                     [](const Scan& work) { return work.values.shape(2) < least_columns; }});
  backend.add<Scan>({"scan.columns", "neighbouring columns share a vector", scan_columns});
}

}  // namespace anybf16::cpu
