// Softmax and the norms: a few passes over each row while it is in cache.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/reduce/normalize.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduce/normalize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/reduce-inl.h"
#include "backends/cpu/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::Norm;
using primitive::Softmax;

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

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

/// Replaces a row by `result(i, available)`, a vector at a time.
template <class T, class F>
HWY_INLINE void write_row(T* x, std::int64_t length, const F& result) {
  const hn::ScalableTag<T> d;
  for (std::int64_t i = 0; i < length; i += lanes_of<decltype(d)>)
    store(result(i, length - i), d, x + i, length - i);
}

/// `write_row` for the exp of `term`. Its long chains overlap only if several start together.
template <class T, class F>
HWY_INLINE void write_exp(T* x, std::int64_t length, const F& term) {
  const hn::ScalableTag<T> d;
  constexpr std::int64_t width = lanes_of<decltype(d)>;
  constexpr int together = 4;
  std::int64_t i = 0;
  for (; i + together * width <= length; i += together * width) {
    Vector<T> values[together];
    HWY_UNROLL(4)
    for (int v = 0; v < together; ++v) values[v] = term(i + v * width, width);
    HWY_UNROLL(4)
    for (Vector<T>& value : values) value = exp_of(value);
    HWY_UNROLL(4)
    for (int v = 0; v < together; ++v) hn::StoreU(values[v], d, x + i + v * width);
  }
  for (; i < length; i += width) store(exp_of(term(i, length - i)), d, x + i, length - i);
}

template <class F>
HWY_INLINE void write_row(Bf16Bits* x, std::int64_t length, const F& result) {
  store_rounded(x, length, result);
}

/// One row. A bf16 one is widened as it is read, and rounded as it is written. Any other is in
/// `work` already, and its result stays there.
template <class Stored>
struct Row {
  using T = AccumulatorOf<Stored>;

  const Stored* in;
  T* work;
  Stored* out;
  std::int64_t length;
  std::int64_t stride = length;  ///< To the next row.

  HWY_INLINE Row later(std::int64_t rows) const {
    return {in + rows * stride, work + rows * stride, out + rows * stride, length, stride};
  }
  HWY_INLINE Vector<T> term(std::int64_t i, std::int64_t available) const {
    return load_wide(hn::ScalableTag<T>(), in + i, available);
  }
};

/// The most rows that go through softmax's passes together.
constexpr std::int64_t max_batch = 16;

std::int64_t batch_for(std::int64_t length) { return std::min(ceil_div(2048, length), max_batch); }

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
  bool empty[max_batch];
  for (std::int64_t r = 0; r < count; ++r) {
    empty[r] = form == Softmax::Form::zero_if_all_masked && tops[r] == masked &&
               reduce_row<Op::add>(d, length, terms_of(r)) == masked;
    write_exp(first.later(r).work, length, shifted_of(r));
  }
  const auto weights_of = [&](std::int64_t r) {
    return [d, work = first.later(r).work](std::int64_t i, std::int64_t n)
               HWY_ATTR { return load(d, work + i, n); };
  };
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

template <class Stored>
void process_batch(const Softmax& work, const Row<Stored>& first, std::int64_t count,
                   std::int64_t) {
  softmax_rows(work.form, first, count);
}

template <class Stored>
void norm_row(const Norm& work, const Row<Stored> row, std::int64_t index) {
  using T = AccumulatorOf<Stored>;
  const hn::ScalableTag<T> d;
  const std::int64_t length = row.length;
  const auto terms = [&](std::int64_t i, std::int64_t n) HWY_ATTR { return row.term(i, n); };
  const T mean = work.centre ? reduce_row<Op::add>(d, length, terms) / static_cast<T>(length) : 0;
  const auto centre = hn::Set(d, mean);
  const T squares = reduce_row<Op::add>(d, length, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    const auto deviation = hn::Sub(terms(i, n), centre);
    return hn::Mul(deviation, deviation);
  });
  const T inverse = 1 / std::sqrt(squares / static_cast<T>(length) + static_cast<T>(work.epsilon));
  if (work.mean) work.mean.data<T>()[index] = canonical(mean);
  if (work.inverse_deviation) work.inverse_deviation.data<T>()[index] = canonical(inverse);

  const T* scale = work.scale ? work.scale.data<T>() : nullptr;
  const T* bias = work.bias ? work.bias.data<T>() : nullptr;
  write_row(row.out, length, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    auto v = hn::Mul(hn::Sub(terms(i, n), centre), hn::Set(d, inverse));
    if (scale != nullptr) v = hn::Mul(v, load(d, scale + i, n));
    return bias != nullptr ? hn::Add(v, load(d, bias + i, n)) : v;
  });
}

template <class Stored>
void process_batch(const Norm& work, const Row<Stored>& first, std::int64_t count,
                   std::int64_t index) {
  for (std::int64_t r = 0; r < count; ++r) norm_row(work, first.later(r), index + r);
}

/// Short rows go in batches. Other types than bf16 are widened first.
template <class Stored, class Work>
void process_rows(const Work& work, double cycles_per_element) {
  using T = AccumulatorOf<Stored>;
  const Tensor& in = work.in;
  const Tensor& out = work.out;
  const std::int64_t length = in.shape(-1);
  const std::int64_t batch = batch_for(length);
  const auto body = [&](std::int64_t first, std::int64_t end) {
    const Scratch scratch{batch * length * std::int64_t{sizeof(T)}};
    T* x = scratch.region<T>(0);
    for (; first < end; first += batch) {
      const std::int64_t rows = std::min(batch, end - first);
      const std::int64_t offset = first * length;
      if constexpr (std::is_same_v<Stored, Bf16Bits>) {
        const Row<Stored> row{in.data<Stored>() + offset, x, out.data<Stored>() + offset, length};
        process_batch(work, row, rows, first);
      } else {
        load_accumulators(in.data() + offset * size_of(in.dtype()), in.dtype(), x, rows * length);
        process_batch(work, Row<T>{x, x, x, length}, rows, first);
        store_accumulators(x, nullptr, out.data() + offset * size_of(out.dtype()), out.dtype(),
                           rows * length);
      }
    }
  };
  const std::int64_t rows = in.size() / length;
  parallel_for(rows, in.size() * cycles_per_element + rows * 60.0, body);
}

template <class Work>
void process(const Work& work, double cycles_in_f32, double cycles_in_f64) {
  if (work.in.dtype() == DType::f64) return process_rows<double>(work, cycles_in_f64);
  const bool in_bf16 = work.in.dtype() == DType::bf16 && work.out.dtype() == DType::bf16;
  in_bf16 ? process_rows<Bf16Bits>(work, cycles_in_f32) : process_rows<float>(work, cycles_in_f32);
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

void softmax(const Softmax& work) { process(work, 1, 20); }

void norm(const Norm& work) { process(work, 0.5, 1); }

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

void add_normalize_kernels(Backend& backend) {
  constexpr std::string_view reason = "each row stays in cache for all its passes";
  backend.add<primitive::Softmax>({"softmax.rows", reason, ANYBF16_FOR_ACTIVE_TARGET(softmax)});
  backend.add<primitive::Norm>({"norm.rows", reason, ANYBF16_FOR_ACTIVE_TARGET(norm)});
}

}  // namespace anybf16::cpu
#endif
