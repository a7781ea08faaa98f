// Softmax and the norms: a few passes over each row while it is in cache.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/target.hpp"
#include "backends/cpu/threads.hpp"
#include "core/element.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/normalize.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/lanes-inl.h"
#include "backends/cpu/reduce-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::Norm;
using primitive::Softmax;

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

HWY_INLINE Vector<float> exp_of(Vector<float> x) { return lanes::exp_f32(x).raw; }
HWY_INLINE float log_of(float x) { return hn::GetLane(lanes::log_f32(x).raw); }

HWY_INLINE Vector<double> exp_of(Vector<double> x) {
  const hn::ScalableTag<double> d;
  double values[lanes_of<decltype(d)>];
  hn::StoreU(x, d, values);
  for (double& value : values) value = std::exp(value);
  return hn::LoadU(d, values);
}
HWY_INLINE double log_of(double x) { return std::log(x); }

/// x[i] = f(x[i], i, available), a vector at a time.
template <class T, class F>
HWY_INLINE void update(T* x, std::int64_t length, const F& f) {
  const hn::ScalableTag<T> d;
  for (std::int64_t i = 0; i < length; i += lanes_of<decltype(d)>) {
    store(f(load(d, x + i, length - i), i, length - i), d, x + i, length - i);
  }
}

template <class T>
void process_row(const Softmax& work, T* x, std::int64_t length, std::int64_t) {
  const hn::ScalableTag<T> d;
  const auto terms = [&](std::int64_t i, std::int64_t n) HWY_ATTR { return load(d, x + i, n); };
  // A NaN is skipped here, and then spreads through the sum.
  const T top = reduce_row<Op::fmax>(d, length, terms);
  constexpr T masked = neutral<Op::fmax, T>;
  if (work.form == Softmax::Form::zero_if_all_masked && top == masked &&
      std::count(x, x + length, masked) == length) {
    return std::fill(x, x + length, 0);
  }
  const bool logarithmic = work.form == Softmax::Form::log;
  const T sum = reduce_row<Op::add>(d, length, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    const auto shifted = hn::Sub(terms(i, n), hn::Set(d, top));
    const auto weight = exp_of(shifted);
    store(logarithmic ? shifted : weight, d, x + i, n);
    return weight;
  });
  if (logarithmic) {
    const auto offset = hn::Set(d, log_of(sum));
    update(x, length, [&](auto v, auto...) HWY_ATTR { return hn::Sub(v, offset); });
  } else {
    const auto scale = hn::Set(d, 1 / sum);
    update(x, length, [&](auto v, auto...) HWY_ATTR { return hn::Mul(v, scale); });
  }
}

template <class T>
void process_row(const Norm& work, T* x, std::int64_t length, std::int64_t row) {
  const hn::ScalableTag<T> d;
  const auto terms = [&](std::int64_t i, std::int64_t n) HWY_ATTR { return load(d, x + i, n); };
  const T mean = work.centre ? reduce_row<Op::add>(d, length, terms) / static_cast<T>(length) : 0;
  const auto centre = hn::Set(d, mean);
  const T squares = reduce_row<Op::add>(d, length, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    const auto deviation = hn::Sub(terms(i, n), centre);
    return hn::Mul(deviation, deviation);
  });
  const T inverse = 1 / std::sqrt(squares / static_cast<T>(length) + static_cast<T>(work.epsilon));
  if (work.mean) work.mean.data<T>()[row] = canonical(mean);
  if (work.inverse_deviation) work.inverse_deviation.data<T>()[row] = canonical(inverse);

  const T* scale = work.scale ? work.scale.data<T>() : nullptr;
  const T* bias = work.bias ? work.bias.data<T>() : nullptr;
  update(x, length, [&](auto v, std::int64_t i, std::int64_t n) HWY_ATTR {
    v = hn::Mul(hn::Sub(v, centre), hn::Set(d, inverse));
    if (scale != nullptr) v = hn::Mul(v, load(d, scale + i, n));
    return bias != nullptr ? hn::Add(v, load(d, bias + i, n)) : v;
  });
}

/// Widens a few rows at a time, so that short rows share the cost of the calls.
template <class T, class Work>
void process_rows(const Work& work, double cycles_per_element) {
  const Tensor& in = work.in;
  const std::int64_t length = in.shape(-1);
  const std::int64_t batch = ceil_div(1024, length);
  const auto body = [&](std::int64_t first, std::int64_t end) {
    const Scratch scratch{batch * length * std::int64_t{sizeof(T)}};
    T* x = scratch.region<T>(0);
    for (; first < end; first += batch) {
      const std::int64_t rows = std::min(batch, end - first);
      const std::int64_t offset = first * length;
      load_accumulators(in.data() + offset * size_of(in.dtype()), in.dtype(), x, rows * length);
      for (std::int64_t i = 0; i < rows; ++i) process_row(work, x + i * length, length, first + i);
      store_accumulators(x, nullptr, work.out.data() + offset * size_of(work.out.dtype()),
                         work.out.dtype(), rows * length);
    }
  };
  const std::int64_t rows = in.size() / length;
  parallel_for(rows, in.size() * cycles_per_element + rows * 60.0, body);
}

}  // namespace

void softmax(const Softmax& work) {
  work.in.dtype() == DType::f64 ? process_rows<double>(work, 20) : process_rows<float>(work, 1);
}

void norm(const Norm& work) {
  work.in.dtype() == DType::f64 ? process_rows<double>(work, 1) : process_rows<float>(work, 0.5);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_normalize_kernels(Backend& backend) {
  constexpr std::string_view reason = "each row stays in cache for all its passes";
  backend.add<primitive::Softmax>({"softmax.rows", reason, ANYBF16_FOR_ACTIVE_TARGET(softmax)});
  backend.add<primitive::Norm>({"norm.rows", reason, ANYBF16_FOR_ACTIVE_TARGET(norm)});
}

}  // namespace anybf16::cpu
#endif
