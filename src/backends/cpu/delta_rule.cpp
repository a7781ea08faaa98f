// Linear attention. The columns of a head's state never meet, so a few of them go through the whole
// sequence while they stay in the L1 cache.
#include <cstdint>

#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/target.hpp"
#include "backends/cpu/threads.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/delta_rule.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::DeltaRule;

constexpr hn::ScalableTag<float> df;
using Floats = hn::Vec<decltype(df)>;
constexpr std::int64_t width = hn::MaxLanes(df);
constexpr std::int64_t chunk = 4 * width;

/// `vectors` vectors of columns of one head. The last may have only `available` lanes.
template <int vectors>
void run_columns(const DeltaRule& w, std::int64_t item, std::int64_t head, std::int64_t column,
                 std::int64_t available) {
  const std::int64_t heads = w.state.shape(1);
  const std::int64_t rows = w.state.shape(2);
  const std::int64_t columns = w.state.shape(3);
  const std::int64_t queries = w.out.shape(2) / heads;
  const std::int64_t gates = w.gates.shape(3);
  const std::int64_t steps = w.out.shape(1);
  float* const state = w.state.data<float>() + (item * heads + head) * rows * columns + column;

  // Replaces each row i of the state by change(it, i, v), and sums factors[i] times the new rows.
  Floats sums[vectors];
  const auto sweep = [&](const float* factors, const auto& change) HWY_ATTR {
    for (Floats& sum : sums) sum = hn::Zero(df);
    for (std::int64_t i = 0; i < rows; ++i) {
      HWY_UNROLL(4)
      for (int v = 0; v < vectors; ++v) {
        float* cells = state + i * columns + v * width;
        const Floats changed = change(load(df, cells, available), i, v);
        store(changed, df, cells, available);
        sums[v] = fused_multiply_add(changed, hn::Set(df, factors[i]), sums[v]);
      }
    }
  };

  for (std::int64_t step = 0; step < steps; ++step) {
    const std::int64_t at = (item * steps + step) * heads + head;
    const float* key = w.keys.data<float>() + at * rows;
    const float* gate = w.gates.data<float>() + at * gates;
    sweep(key, [&](Floats s, std::int64_t i, int)
                   HWY_ATTR { return hn::Mul(s, hn::Set(df, gate[gates == 1 ? 0 : i])); });
    Floats update[vectors];
    for (int v = 0; v < vectors; ++v) {
      update[v] = load(df, w.values.data<float>() + at * columns + column + v * width, available);
      if (w.beta)
        update[v] = hn::Mul(hn::Set(df, w.beta.data<float>()[at]), hn::Sub(update[v], sums[v]));
    }
    for (std::int64_t q = at * queries; q < (at + 1) * queries; ++q) {
      sweep(w.queries.data<float>() + q * rows,
            [&, first = q == at * queries](Floats s, std::int64_t i, int v) HWY_ATTR {
              return first ? fused_multiply_add(hn::Set(df, key[i]), update[v], s) : s;
            });
      for (int v = 0; v < vectors; ++v)
        store(sums[v], df, w.out.data<float>() + q * columns + column + v * width, available);
    }
  }
  for (std::int64_t i = 0; i < rows; ++i) {
    float* cells = state + i * columns;
    store_accumulators(cells, nullptr, cells, DType::f32,
                       (vectors - 1) * width + std::min(available, width));
  }
}

}  // namespace

void delta_rule(const DeltaRule& work) {
  const std::int64_t heads = work.state.shape(1);
  const std::int64_t columns = work.state.shape(3);
  const std::int64_t chunks = ceil_div(columns, chunk);
  const double cycles = static_cast<double>(work.state.size()) * work.out.shape(1) / 4;
  parallel_for(work.state.shape(0) * heads * chunks, cycles,
               [&](std::int64_t task, std::int64_t end) {
                 for (; task < end; ++task) {
                   const std::int64_t item = task / chunks / heads;
                   const std::int64_t head = task / chunks % heads;
                   std::int64_t column = task % chunks * chunk;
                   if (column + chunk <= columns) {
                     run_columns<chunk / width>(work, item, head, column, width);
                     continue;
                   }
                   for (; column < columns; column += width)
                     run_columns<1>(work, item, head, column, columns - column);
                 }
               });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_delta_rule_kernels(Backend& backend) {
  backend.add<primitive::DeltaRule>({"delta_rule.columns",
                                     "columns of the state stay in cache for the whole sequence",
                                     ANYBF16_FOR_ACTIVE_TARGET(delta_rule)});
}

}  // namespace anybf16::cpu
#endif
