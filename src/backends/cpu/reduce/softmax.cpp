// Softmax: a few passes over each row, or each strip of columns, while it is in cache.
#include "backends/cpu/reduce/softmax.hpp"

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduce/softmax.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>

#include "backends/cpu/reduce/rows-inl.h"
#include "backends/cpu/simd/bundles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::Softmax;

HWY_INLINE Vector<float> exp_of(Vector<float> x) { return lanes::exp_of_nonpositive(x).raw; }
HWY_INLINE Vector<float> log_of(Vector<float> x) { return lanes::log_f32(x).raw; }

HWY_INLINE Vector<double> each_lane(double (*function)(double), Vector<double> x) {
  const hn::ScalableTag<double> d;
  double values[lanes_of<decltype(d)>];
  hn::StoreU(x, d, values);
  for (double& value : values) value = function(value);
  return hn::LoadU(d, values);
}
HWY_INLINE Vector<double> exp_of(Vector<double> x) { return each_lane(::exp, x); }
HWY_INLINE Vector<double> log_of(Vector<double> x) { return each_lane(::log, x); }

/// Most scores are so near the largest that their exponentials are normal numbers. Adding to the
/// exponent then gives the bits of `exp_of_nonpositive`, in fewer steps.
HWY_INLINE bundles::f32 exp_of(const bundles::f32& x) {
  constexpr float least_normal = -86;
  if (HWY_UNLIKELY(any_lane(!(x > least_normal)))) return bundles::exp_of_nonpositive(x);
  const bundles::Exponential power = bundles::short_exp(bundles::widen(x));
  return as_f32(as_u32(1.0f + power.excess) + as_u32(power.exponent << 23));
}

/// `write_row` for the exp of `term`, in bundles, so that its long chains overlap.
template <class T, class F>
HWY_INLINE void write_exp(T* x, std::int64_t length, const F& term) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t width = lanes_of<decltype(d)>;
  std::int64_t i = 0;
  if constexpr (std::is_same_v<T, float>) {
    constexpr int vectors = bundles::bundle_vectors;
    for (; i + vectors * width <= length; i += vectors * width) {
      bundles::f32 values;
      HWY_UNROLL(4)
      for (int v = 0; v < vectors; ++v) values.parts[v] = term(i + v * width, width);
      values = exp_of(values);
      HWY_UNROLL(4)
      for (int v = 0; v < vectors; ++v) hn::StoreU(values.parts[v].raw, d, x + i + v * width);
    }
  }
  for (; i < length; i += width) store(exp_of(term(i, length - i)), d, x + i, length - i);
}

/// `count` rows. Each pass ends in a long wait for its result, so it takes them all before the next
/// starts.
template <class Stored>
void softmax_rows(Softmax::Form form, const Row<Stored> first, std::int64_t count,
                  float* log_sums = nullptr) {
  using T = AccumulatorOf<Stored>;
  const hn::ScalableTag<T> d;
  const std::int64_t length = first.length;
  const auto terms_of = [&](std::int64_t r) {
    return [row = first.later(r)](std::int64_t i, std::int64_t n)
               HWY_ATTR { return row.term(i, n); };
  };
  // A NaN is skipped here, and then spreads through the sum.
  T tops[max_batch];
  for (std::int64_t r = 0; r < count; ++r) tops[r] = reduce_row<Op::fmax>(d, length, terms_of(r));
  const auto shifted_of = [&](std::int64_t r) {
    return [d, terms = terms_of(r), top = tops[r]](std::int64_t i, std::int64_t n)
               HWY_ATTR { return hn::Sub(terms(i, n), hn::Set(d, top)); };
  };

  T sums[max_batch];
  if (form == Softmax::Form::log) {
    for (std::int64_t r = 0; r < count; ++r) {
      sums[r] = reduce_row<Op::add>(d, length,
                                    [shifted = shifted_of(r)](std::int64_t i, std::int64_t n)
                                        HWY_ATTR { return exp_of(shifted(i, n)); });
    }
    write_row(sums, count, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
      return log_of(load(d, sums + i, n));
    });
    for (std::int64_t r = 0; r < count; ++r) {
      write_row(first.later(r).out, length,
                [d, shifted = shifted_of(r), total = sums[r]](std::int64_t i, std::int64_t n)
                    HWY_ATTR { return hn::Sub(shifted(i, n), hn::Set(d, total)); });
    }
    return;
  }

  constexpr T masked = neutral<Op::fmax, T>;
  // The ends of short rows would not fill a bundle, so their exponentials are taken as one row.
  constexpr std::int64_t least_long_row = 256;
  const bool as_one_row = count > 1 && length < least_long_row && first.stride == length;
  bool empty[max_batch];
  for (std::int64_t r = 0; r < count; ++r) {
    empty[r] = form == Softmax::Form::zero_if_all_masked && tops[r] == masked &&
               reduce_row<Op::add>(d, length, terms_of(r)) == masked;
    as_one_row ? write_row(first.later(r).work, length, shifted_of(r))
               : write_exp(first.later(r).work, length, shifted_of(r));
  }
  const auto weights_of = [&](std::int64_t r) {
    return [d, work = first.later(r).work](std::int64_t i, std::int64_t n)
               HWY_ATTR { return load(d, work + i, n); };
  };
  if (as_one_row) write_exp(first.work, count * length, weights_of(0));
  for (std::int64_t r = 0; r < count; ++r) sums[r] = reduce_row<Op::add>(d, length, weights_of(r));
  if constexpr (std::is_same_v<Stored, float>) {
    if (log_sums != nullptr) {
      write_row(log_sums, count, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
        return hn::Add(load(d, tops + i, n), log_of(load(d, sums + i, n)));
      });
      for (std::int64_t r = 0; r < count; ++r) log_sums[r] = empty[r] ? 0 : log_sums[r];
    }
  }
  for (std::int64_t r = 0; r < count; ++r) {
    write_row(first.later(r).out, length,
              [d, weights = weights_of(r), scale = 1 / sums[r]](std::int64_t i, std::int64_t n)
                  HWY_ATTR { return hn::Mul(weights(i, n), hn::Set(d, scale)); });
    if (empty[r]) std::fill_n(first.later(r).out, length, 0);
  }
}

void softmax_batch(Softmax::Form form, const Batch& batch) {
  process_batch(batch, [&](const auto& row) { softmax_rows(form, row, batch.rows); });
}

/// A strip has a cache line of bf16 from each row.
constexpr std::int64_t strip_columns = 32;

/// Calls `f(v, first column)` for each vector of a row of a strip.
template <class F>
HWY_INLINE void for_each_vector(const F& f) {
  constexpr std::int64_t width = lanes_of<hn::ScalableTag<float>>;
  HWY_UNROLL(8)
  for (int v = 0; v < strip_columns / width; ++v) f(v, v * width);
}

/// The sum of each column of the strip `x`, in the order of `reduce_row`. It goes to `totals`.
HWY_INLINE void sum_columns(const float* x, std::int64_t length, float* totals) {
  const hn::ScalableTag<float> d;
  constexpr std::int64_t block = reduction_partials * strip_columns;
  const auto add_to = [&](float* sums, const float* terms, std::int64_t count) HWY_ATTR {
    for (std::int64_t i = 0; i < count; i += lanes_of<decltype(d)>)
      hn::Store(hn::Add(hn::Load(d, sums + i), hn::Load(d, terms + i)), d, sums + i);
  };
  std::fill_n(totals, strip_columns, 0.0f);
  for (std::int64_t first = 0; first < length; first += reduction_block) {
    alignas(64) float partials[block] = {};
    const std::int64_t end = std::min(length, first + reduction_block) * strip_columns;
    for (std::int64_t i = first * strip_columns; i < end; i += block)
      add_to(partials, x + i, std::min(block, end - i));
    for (std::int64_t half = block / 2; half >= strip_columns; half /= 2)
      add_to(partials, partials + half, half);
    add_to(totals, partials, strip_columns);
  }
}

/// Down `columns` columns of `length` rows, which are `stride` apart. `x` has room for the strip.
template <class Stored>
void softmax_strip(const Stored* in, Stored* out, std::int64_t length, std::int64_t stride,
                   std::int64_t columns, float* x) {
  const hn::ScalableTag<float> d;
  constexpr std::int64_t rows_ahead = 16;  // The hardware does not prefetch such long strides.
  Vector<float> tops[strip_columns / lanes_of<decltype(d)>];
  for (auto& top : tops) top = hn::Set(d, neutral<Op::fmax, float>);
  for (std::int64_t r = 0; r < length; ++r) {
    if (r + rows_ahead < length) hwy::Prefetch(in + (r + rows_ahead) * stride + columns - 1);
    for_each_vector([&](int v, std::int64_t j) HWY_ATTR {
      const auto terms = j < columns ? load_wide(d, in + r * stride + j, columns - j) : hn::Zero(d);
      tops[v] = combine<Op::fmax>(tops[v], terms);
      hn::Store(terms, d, x + r * strip_columns + j);
    });
  }
  alignas(64) float row[strip_columns];
  for_each_vector([&](int v, std::int64_t j) HWY_ATTR { hn::Store(tops[v], d, row + j); });
  write_exp(x, length * strip_columns, [&](std::uint64_t i, std::int64_t) HWY_ATTR {
    return hn::Sub(hn::Load(d, x + i), hn::Load(d, row + i % strip_columns));
  });
  sum_columns(x, length, row);
  for (float& sum : row) sum = 1 / sum;
  for (std::int64_t r = 0; r < length; ++r) {
    if (r + rows_ahead < length) hwy::Prefetch(out + (r + rows_ahead) * stride + columns - 1);
    store_rounded(out + r * stride, columns, [&](std::int64_t j, std::int64_t) HWY_ATTR {
      return hn::Mul(hn::Load(d, x + r * strip_columns + j), hn::Load(d, row + j));
    });
  }
}

}  // namespace

void mask_row(const ScoreRow& row) {
  const hn::ScalableTag<float> d;
  const auto scale = hn::Set(d, row.scale);
  write_row(row.scores, row.length, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    const auto score = hn::Mul(load(d, row.scores + i, n), scale);
    if (row.addends != nullptr) return hn::Add(score, load(d, row.addends + i, n));
    if (row.visible == nullptr) return score;
    const hn::RebindToUnsigned<decltype(d)> du;
    const auto flags =
        hn::PromoteTo(du, load(hn::Rebind<std::uint8_t, decltype(d)>(), row.visible + i, n));
    return hn::IfThenElse(hn::RebindMask(d, hn::Eq(flags, hn::Zero(du))),
                          hn::Set(d, neutral<Op::fmax, float>), score);
  });
}

void weigh_rows(const ScoreRows& rows) {
  const Row<float> first{rows.scores, rows.scores, rows.scores, rows.length, rows.stride};
  const std::int64_t batch = batch_for(rows.length);
  for (std::int64_t r = 0; r < rows.count; r += batch) {
    softmax_rows(Softmax::Form::zero_if_all_masked, first.later(r), std::min(batch, rows.count - r),
                 rows.log_sums != nullptr ? rows.log_sums + r : nullptr);
  }
}

void softmax_to_bf16(const RoundedRows& rows) {
  const std::int64_t batch = batch_for(rows.length);
  const Scratch scratch{batch * rows.length * std::int64_t{sizeof(float)}};
  for (std::int64_t r = 0; r < rows.count; r += batch) {
    softmax_batch(Softmax::Form::plain,
                  {.in = rows.scores + r * rows.length * size_of(rows.dtype),
                   .in_type = rows.dtype,
                   .out = reinterpret_cast<std::byte*>(rows.weights + r * rows.length),
                   .out_type = DType::bf16,
                   .rows = std::min(batch, rows.count - r),
                   .length = rows.length,
                   .work = scratch.region(0)});
  }
}

void softmax(const Softmax& work) {
  const std::int64_t rows = work.in.size() / work.in.shape(-1);
  const auto body = [&](std::int64_t first, std::int64_t end) {
    const Scratch scratch{work_bytes(work.in)};
    while (first < end) {
      const Batch batch = batch_of(work.in, work.out, first, end, scratch.region(0));
      softmax_batch(work.form, batch);
      first += batch.rows;
    }
  };
  const double cycles = work.in.dtype() == DType::f64 ? 20 : 1;
  parallel_for(rows, work.in.size() * cycles + rows * row_cycles, body);
}

void column_softmax(const primitive::ColumnSoftmax& work) {
  const std::int64_t length = work.in.shape(1);
  const std::int64_t inner = work.in.shape(2);
  const std::int64_t strips = ceil_div(inner, strip_columns);
  const auto body = [&](std::int64_t task, std::int64_t end) {
    const Scratch scratch{length * strip_columns * std::int64_t{sizeof(float)}};
    for (; task < end; ++task) {
      const std::int64_t column = task % strips * strip_columns;
      const std::int64_t offset = task / strips * length * inner + column;
      const auto run = [&]<class Stored>(Stored) {
        softmax_strip(work.in.data<Stored>() + offset, work.out.data<Stored>() + offset, length,
                      inner, std::min(strip_columns, inner - column), scratch.region<float>(0));
      };
      work.in.dtype() == DType::bf16 ? run(Bf16Bits{}) : run(float{});
    }
  };
  parallel_for(work.in.shape(0) * strips, static_cast<double>(work.in.size()), body);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void mask_scores(const ScoreRow& row) {
  static const auto kernel = ANYBF16_FOR_ACTIVE_TARGET(mask_row);
  kernel(row);
}

void weigh_scores(const ScoreRows& rows) {
  static const auto kernel = ANYBF16_FOR_ACTIVE_TARGET(weigh_rows);
  kernel(rows);
}

void weigh_rounded(const RoundedRows& rows) {
  static const auto kernel = ANYBF16_FOR_ACTIVE_TARGET(softmax_to_bf16);
  kernel(rows);
}

void add_softmax_kernels(Backend& backend) {
  using primitive::ColumnSoftmax;
  backend.add<primitive::Softmax>({"softmax.rows", "each row stays in cache for all its passes",
                                   ANYBF16_FOR_ACTIVE_TARGET(softmax)});
  constexpr auto suits_strips = [](const ColumnSoftmax& work) {
    constexpr std::int64_t least_columns = 24;
    constexpr std::int64_t most_rows = 16 << 10;
    return work.in.shape(2) >= least_columns && work.in.shape(1) <= most_rows;
  };
  backend.add<ColumnSoftmax>({"softmax.columns", "neighbouring columns share vectors",
                              ANYBF16_FOR_ACTIVE_TARGET(column_softmax), 0, suits_strips});
}

}  // namespace anybf16::cpu
#endif
