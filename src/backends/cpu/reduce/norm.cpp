// The norms: a few passes over each row while it is in cache.
#include <array>
#include <cmath>
#include <optional>

#include "backends/cpu/elementwise/epilogue.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/reduce/norm.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/reduce/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::Norm;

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

void normalize(const Norm& work, const Epilogue* epilogue) {
  const std::int64_t length = work.in.shape(-1);
  const std::int64_t rows = work.in.size() / length;
  const auto body = [&](std::int64_t first, std::int64_t end) {
    const Scratch scratch{work_bytes(work.in)};
    std::optional<EpilogueRunner> after;
    if (epilogue != nullptr) after.emplace(*epilogue, batch_for(length), length);
    while (first < end) {
      Batch batch = batch_of(work.in, work.out, first, end, scratch.region(0));
      const int size = size_of(batch.out_type);
      const Plane target{batch.out, length * size, size};
      if (after) {
        batch.out = after->input();
        batch.out_type = epilogue->input_type();
      }
      process_batch(batch, [&](const auto& row) {
        for (std::int64_t r = 0; r < batch.rows; ++r) norm_row(work, row.later(r), first + r);
      });
      if (after) after->run(std::array{first, std::int64_t{0}}, batch.rows, length, target);
      first += batch.rows;
    }
  };
  const double cycles = (work.in.dtype() == DType::f64 ? 1 : 0.5) +
                        (epilogue != nullptr ? epilogue->cycles_per_element() : 0);
  parallel_for(rows, work.in.size() * cycles + rows * row_cycles, body);
}

}  // namespace

void norm(const Norm& work) { normalize(work, nullptr); }

void fused_norm(const primitive::Fused<Norm>& fused) {
  const Epilogue epilogue(fused.epilogue, fused.work.out.size());
  normalize(fused.work, &epilogue);
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_norm_kernels(Backend& backend) {
  constexpr std::string_view reason = "each row stays in cache for all its passes";
  backend.add<primitive::Norm>({"norm.rows", reason, ANYBF16_FOR_ACTIVE_TARGET(norm)});
  backend.add<primitive::Fused<primitive::Norm>>(
      {"norm.rows.epilogue", reason, ANYBF16_FOR_ACTIVE_TARGET(fused_norm)});
}

}  // namespace anybf16::cpu
#endif
