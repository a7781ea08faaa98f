#include "backends/cpu/reduce/fold_kernels.hpp"

#include "backends/cpu/runtime/target.hpp"
#include "core/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduce/fold_kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

template <class Stored>
using Tag = hn::ScalableTag<AccumulatorOf<Stored>>;

/// Folds `vectors` vectors of columns, from `first` on. The last may have only `available` lanes.
template <int vectors, class Stored, class Step>
HWY_INLINE void fold_columns(const Fold& fold, AccumulatorOf<Stored> identity, std::int64_t first,
                             std::int64_t available, const Step& step) {
  const Tag<Stored> d;
  constexpr std::int64_t width = lanes_of<decltype(d)>;
  auto* out = static_cast<AccumulatorOf<Stored>*>(fold.accumulators) + first;
  constexpr std::size_t prefetch_bytes = 1024;
  const bool long_rows = vectors > 1 && fold.columns * sizeof(Stored) > prefetch_bytes;
  hn::Vec<decltype(d)> sums[vectors];
  HWY_UNROLL(4)
  for (int v = 0; v < vectors; ++v) {
    sums[v] = fold.fresh ? hn::Set(d, identity) : load(d, out + v * width, available);
  }
  for (int i = 0; i < fold.count; ++i) {
    const auto* row = reinterpret_cast<const Stored*>(fold.rows[i]);
    for (std::size_t byte = 0; byte < vectors * width * sizeof(Stored) && long_rows; byte += 64) {
      hwy::Prefetch(fold.rows[i] + first * sizeof(Stored) + prefetch_bytes + byte);
    }
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      const std::int64_t column = first + v * width;
      sums[v] = step(sums[v], load_wide(d, row + column, available), i);
    }
  }
  HWY_UNROLL(4)
  for (int v = 0; v < vectors; ++v) store(sums[v], d, out + v * width, available);
}

/// sum = step(sum, term, row) for each row in turn.
template <class Stored, class Step>
HWY_INLINE void fold_rows(const Fold& fold, AccumulatorOf<Stored> identity, const Step& step) {
  constexpr std::int64_t width = lanes_of<Tag<Stored>>;
  std::int64_t j = 0;
  if constexpr (sizeof(Stored) <= 4) {  // The 64-bit types are too rare to unroll.
    for (; j + 4 * width <= fold.columns; j += 4 * width) {
      fold_columns<4, Stored>(fold, identity, j, width, step);
    }
  }
  for (; j < fold.columns; j += width) {
    fold_columns<1, Stored>(fold, identity, j, fold.columns - j, step);
  }
}

template <Op op, class Stored>
void across_rows(const Fold& shared) {
  const Fold fold = shared;  // A copy that the stores cannot alias.
  fold_rows<Stored>(fold, neutral<op, AccumulatorOf<Stored>>,
                    [](auto sum, auto term, int) HWY_ATTR { return combine<op>(sum, term); });
}

template <class Stored>
void scaled(const Fold& shared) {
  const Fold fold = shared;
  const auto* factors = static_cast<const AccumulatorOf<Stored>*>(fold.factors);
  fold_rows<Stored>(fold, 0, [&](auto sum, auto term, int row) HWY_ATTR {
    return fused_multiply_add(hn::Set(Tag<Stored>(), factors[row]), term, sum);
  });
}

template <int pixels, class Stored>
HWY_INLINE void weigh_pixels(const WeightedFold& fold, std::int64_t first, std::int64_t column,
                             std::int64_t available) {
  const Tag<Stored> d;
  hn::Vec<decltype(d)> sums[pixels];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (int i = 0; i < fold.count; ++i) {
    const auto weights = load_wide(
        d, static_cast<const Stored*>(fold.weights) + i * fold.weight_stride + column, available);
    const std::int64_t step = fold.steps[i];
    const std::byte* row = fold.rows[i] + first * step + column * sizeof(Stored);
    HWY_UNROLL(8)
    for (int p = 0; p < pixels; ++p) {
      const auto terms = load_wide(d, reinterpret_cast<const Stored*>(row + p * step), available);
      sums[p] = fused_multiply_add(terms, weights, sums[p]);
    }
  }
  auto* out = static_cast<AccumulatorOf<Stored>*>(fold.sums) + first * fold.columns + column;
  HWY_UNROLL(8)
  for (int p = 0; p < pixels; ++p) store(sums[p], d, out + p * fold.columns, available);
}

template <int pixels, class Stored>
void weigh_columns(const WeightedFold& shared, std::int64_t first) {
  const WeightedFold fold = shared;
  constexpr std::int64_t width = lanes_of<Tag<Stored>>;
  std::int64_t j = 0;
  for (; j + width <= fold.columns; j += width) weigh_pixels<pixels, Stored>(fold, first, j, width);
  if (j < fold.columns) weigh_pixels<pixels, Stored>(fold, first, j, fold.columns - j);
}

template <class Stored>
void weighted(const WeightedFold& fold) {
  constexpr int block = sizeof(Stored) <= 4 ? 8 : 1;
  // The last block overlaps the one before.
  for (std::int64_t p = 0; p < fold.pixels && fold.pixels >= block; p += block)
    weigh_columns<block, Stored>(fold, std::min(p, fold.pixels - block));
  for (std::int64_t p = 0; p < fold.pixels && fold.pixels < block; ++p)
    weigh_columns<1, Stored>(fold, p);
}

template <Op op, class Stored>
void along_row(const void* row, std::int64_t length, void* result) {
  const Tag<Stored> d;
  *static_cast<AccumulatorOf<Stored>*>(result) =
      reduce_run<op>(d, 0, length, [&](std::int64_t i, std::int64_t available) HWY_ATTR {
        return load_wide(d, static_cast<const Stored*>(row) + i, available);
      });
}

/// Sums and products have the same bits in both 64-bit integer types, and wrap in the unsigned one.
template <class T>
using Wrapping = std::conditional_t<std::is_same_v<T, std::int64_t>, std::uint64_t, T>;

template <Op op, class Stored>
constexpr ReduceKernels kernels_of = {across_rows<op, Stored>, along_row<op, Stored>};

template <class F>
auto visit_stored(DType dtype, const F& f) {
  return dtype == DType::bf16 ? f(Bf16Bits{}) : visit_accumulator(dtype, f);
}

}  // namespace

ReduceKernels find_reduce_kernels(Op op, DType dtype) {
  if (dtype == DType::i32) {  // For TopK, which has no use for wider extremes.
    return op == Op::minimum ? kernels_of<Op::minimum, std::int32_t>
                             : kernels_of<Op::maximum, std::int32_t>;
  }
  return visit_stored(dtype, [&]<class T>(T) {
    switch (op) {
      case Op::add: return kernels_of<Op::add, Wrapping<T>>;
      case Op::multiply: return kernels_of<Op::multiply, Wrapping<T>>;
      case Op::minimum: return kernels_of<Op::minimum, T>;
      default: return kernels_of<Op::maximum, T>;
    }
  });
}

ProductFolds find_product_folds(DType dtype) {
  return visit_stored(
      dtype, []<class T>(T) { return ProductFolds{scaled<Wrapping<T>>, weighted<Wrapping<T>>}; });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

ReduceKernels reduce_kernels(Op op, DType dtype) {
  static const auto find = ANYBF16_FOR_ACTIVE_TARGET(find_reduce_kernels);
  return find(op, dtype);
}

ProductFolds product_folds(DType dtype) {
  static const auto find = ANYBF16_FOR_ACTIVE_TARGET(find_product_folds);
  return find(dtype);
}

}  // namespace anybf16::cpu
#endif
