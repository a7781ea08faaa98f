// Rows that go through several passes while they are in cache. Included once for each target.
#if defined(ANYBF16_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef ANYBF16_ROWS_INL_H
#undef ANYBF16_ROWS_INL_H
#else
#define ANYBF16_ROWS_INL_H
#endif

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/simd/reduce-inl.h"
#include "backends/cpu/simd/rounding-inl.h"
#include "core/shapes.hpp"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {

template <class T>
using Vector = hn::Vec<hn::ScalableTag<T>>;

/// Replaces a row by `result(i, available)`, a vector at a time.
template <class T, class F>
HWY_INLINE void write_row(T* x, std::int64_t length, const F& result) {
  const hn::ScalableTag<T> d;
  for (std::int64_t i = 0; i < length; i += lanes_of<decltype(d)>)
    store(result(i, length - i), d, x + i, length - i);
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

/// The most rows that go through the passes together.
constexpr std::int64_t max_batch = 16;

inline std::int64_t batch_for(std::int64_t length) {
  return std::min(ceil_div(2048, length), max_batch);
}

/// Rows that follow each other in memory, and the place for their results.
struct Batch {
  const std::byte* in;
  DType in_type;
  std::byte* out;
  DType out_type;
  std::int64_t rows;
  std::int64_t length;
  void* work;  ///< Room for all their elements in the accumulator type.
};

/// Calls `process` with the batch's first Row. Other types than bf16 are widened first.
template <class Process>
HWY_INLINE void process_batch(const Batch& batch, const Process& process) {
  if (batch.in_type == DType::bf16 && batch.out_type == DType::bf16) {
    return process(Row<Bf16Bits>{reinterpret_cast<const Bf16Bits*>(batch.in),
                                 static_cast<float*>(batch.work),
                                 reinterpret_cast<Bf16Bits*>(batch.out), batch.length});
  }
  const auto in_place = [&]<class T>(T* x) { process(Row<T>{x, x, x, batch.length}); };
  load_accumulators(batch.in, batch.in_type, batch.work, batch.rows * batch.length);
  batch.in_type == DType::f64 ? in_place(static_cast<double*>(batch.work))
                              : in_place(static_cast<float*>(batch.work));
  store_accumulators(batch.work, nullptr, batch.out, batch.out_type, batch.rows * batch.length);
}

/// The batch of up to `batch_for` rows of contiguous tensors that starts at row `first`.
inline Batch batch_of(const Tensor& in, const Tensor& out, std::int64_t first, std::int64_t end,
                      void* work) {
  const std::int64_t length = in.shape(-1);
  return {.in = in.data() + first * length * size_of(in.dtype()),
          .in_type = in.dtype(),
          .out = out.data() + first * length * size_of(out.dtype()),
          .out_type = out.dtype(),
          .rows = std::min(batch_for(length), end - first),
          .length = length,
          .work = work};
}

/// The bytes of `work` for such a batch.
inline std::int64_t work_bytes(const Tensor& in) {
  return batch_for(in.shape(-1)) * in.shape(-1) * size_of(accumulator_type(in.dtype()));
}

/// What starting and ending the passes over a row costs.
constexpr double row_cycles = 60;

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
