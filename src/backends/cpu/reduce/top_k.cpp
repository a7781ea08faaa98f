// The positions of the largest or smallest elements.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/movement/copy.hpp"
#include "backends/cpu/reduce/fold_kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
namespace {

using primitive::TopK;

constexpr std::int64_t longest_short_row = 96;

template <class T>
bool is_nan(T x) {
  return std::is_floating_point_v<T> && std::isnan(x);
}

template <class T>
bool is_better(const TopK& work, T a, T b) {
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(a) || std::isnan(b)) {
      return std::isnan(a) != std::isnan(b) && std::isnan(a) == work.nan_first;
    }
  }
  return work.largest ? a > b : a < b;
}

/// Like `load_accumulators`, but i32 stays as it is.
template <class T>
void load_values(const std::byte* from, DType dtype, T* to, std::int64_t count) {
  if (dtype != DType::i32) return load_accumulators(from, dtype, to, count);
  std::copy_n(reinterpret_cast<const T*>(from), count, to);
}

/// Calls `f(T{})`, where T is the type of those values.
template <class F>
void visit_values(DType dtype, const F& f) {
  dtype == DType::i32 ? f(std::int32_t{}) : visit_accumulator(accumulator_type(dtype), f);
}

template <class Row>
void for_each_row(const TopK& work, double cycles_per_element, const Row& row) {
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t rows = work.in.size() / length;
  parallel_for(rows, work.in.size() * cycles_per_element, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) {
      row(work.in.data() + i * length * size_of(work.in.dtype()), length,
          work.positions.data<std::int64_t>() + i * work.positions.shape(-1));
    }
  });
}

template <class T>
void sort_rows(const TopK& work) {
  const std::int64_t k = work.positions.shape(-1);
  for_each_row(work, 2 + std::min(k, std::int64_t{32}) / 4.0,
               [&](const std::byte* row, std::int64_t length, std::int64_t* positions) {
                 // A heap pays only while few elements enter it.
                 const bool selects = k > length / 16;
                 const Scratch scratch{length * std::int64_t{sizeof(T)}, selects ? length * 8 : 0};
                 T* values = scratch.region<T>(0);
                 load_values(row, work.in.dtype(), values, length);
                 const auto precedes = [&](std::int64_t i, std::int64_t j) {
                   return i < j ? !is_better(work, values[j], values[i])
                                : is_better(work, values[i], values[j]);
                 };
                 if (selects) {
                   auto* all = scratch.region<std::int64_t>(1);
                   std::iota(all, all + length, 0);
                   std::nth_element(all, all + k - 1, all + length, precedes);
                   std::sort(positions, std::copy_n(all, k, positions), precedes);
                   return;
                 }
                 // The heap has the worst of the best so far on top. Most elements fall to one
                 // comparison.
                 std::iota(positions, positions + k, 0);
                 std::make_heap(positions, positions + k, precedes);
                 for (std::int64_t i = k; i < length; ++i) {
                   const T worst = values[*positions];
                   while (i < length && (work.largest ? values[i] <= worst : values[i] >= worst))
                     ++i;
                   if (i == length || !precedes(i, *positions)) continue;
                   std::pop_heap(positions, positions + k, precedes);
                   positions[k - 1] = i;
                   std::push_heap(positions, positions + k, precedes);
                 }
                 std::sort_heap(positions, positions + k, precedes);
               });
}

/// Finds the best piece of each row with vector code, and then the best element in that piece.
template <class T>
void search_rows(const TopK& work) {
  constexpr std::int64_t piece = 512;
  const DType dtype = work.in.dtype();
  const auto best_of = reduce_kernels(work.largest ? Op::maximum : Op::minimum, dtype).along_row;
  for_each_row(work, 0.3, [&](const std::byte* row, std::int64_t length, std::int64_t* position) {
    T best{};
    std::int64_t start = 0;
    for (std::int64_t first = 0; first < length; first += piece) {
      T candidate;
      best_of(row + first * size_of(dtype), std::min(piece, length - first), &candidate);
      if (first > 0 && !is_better(work, candidate, best)) continue;
      best = candidate;
      start = first;
    }
    T values[piece];
    const std::int64_t count = std::min(piece, length - start);
    load_values(row + start * size_of(dtype), dtype, values, count);
    // The piece has a NaN only if that is the best.
    const auto is_best = [&](T x) { return x == best || is_nan(x); };
    *position = start + (std::find_if(values, values + count, is_best) - values);
  });
}

/// Takes many short rows side by side, a column at a time, in loops that have no branch.
template <class T>
void search_short_rows(const TopK& work) {
  constexpr std::int64_t together = 64;
  const DType dtype = work.in.dtype();
  const std::int64_t length = work.in.shape(-1);
  constexpr std::int64_t size = sizeof(T);
  parallel_for(work.positions.size(), static_cast<double>(work.in.size()),
               [&](std::int64_t first, std::int64_t end) {
                 const Scratch scratch{together * length * size, together * length * size};
                 T* const columns = scratch.region<T>(1);
                 for (; first < end; first += together) {
                   const std::int64_t rows = std::min(together, end - first);
                   load_values(work.in.data() + first * length * size_of(dtype), dtype,
                               scratch.region<T>(0), rows * length);
                   copy_plane(size, {scratch.region(0), size, length * size},
                              {scratch.region(1), together * size, size}, length, rows);
                   T* const best = columns;
                   std::int32_t positions[together] = {};
                   for (std::int32_t i = 1; i < length; ++i) {
                     const T* column = columns + i * together;
                     // Where a NaN comes first, one that is the best stays. Otherwise none gets in.
                     const T* const stays_if_nan = work.nan_first ? best : column;
                     const auto compare = [&](auto no_better) {
                       for (std::int64_t r = 0; r < rows; ++r) {
                         const bool stays =
                             int{no_better(column[r], best[r])} | int{is_nan(stays_if_nan[r])};
                         positions[r] = stays ? positions[r] : i;
                         best[r] = stays ? best[r] : column[r];
                       }
                     };
                     work.largest ? compare(std::less_equal<T>())
                                  : compare(std::greater_equal<T>());
                   }
                   std::copy_n(positions, rows, work.positions.data<std::int64_t>() + first);
                 }
               });
}

void sort(const TopK& work) {
  visit_values(work.in.dtype(), [&]<class T>(T) { sort_rows<T>(work); });
}

void search(const TopK& work) {
  visit_values(work.in.dtype(), [&]<class T>(T) {
    work.in.shape(-1) <= longest_short_row ? search_short_rows<T>(work) : search_rows<T>(work);
  });
}

}  // namespace

void add_top_k_kernels(Backend& backend) {
  backend.add<TopK>(
      {"top_k.search", "only the best element is wanted", search, 1, [](const TopK& w) {
         return w.positions.shape(-1) == 1 && (w.nan_first || w.in.shape(-1) <= longest_short_row);
       }});
  backend.add<TopK>({"top_k.sort", "takes any k", sort});
}

}  // namespace anybf16::cpu
