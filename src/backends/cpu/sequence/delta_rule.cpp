// Linear attention. The columns of a head's state never meet, so a few of them go through the whole
// sequence while they stay in the L1 cache.
#include <array>
#include <cstdint>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/sequence/delta_rule.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/lanes-inl.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::DeltaRule;

constexpr hn::ScalableTag<float> df;
using Floats = hn::Vec<decltype(df)>;
constexpr std::int64_t width = hn::MaxLanes(df);
constexpr std::int64_t chunk = 4 * width;

/// One head's steps lie too far apart for the processor to foresee. `at` counts steps and heads.
void prefetch_step(const DeltaRule& w, std::int64_t at, std::int64_t column, std::int64_t count) {
  const std::int64_t rows = w.keys.shape()[3];
  const std::int64_t columns = w.values.shape()[3];
  const std::int64_t query = at * (w.out.shape()[2] / w.keys.shape()[2]);
  for (std::int64_t i = 0; i < rows; i += 16) {
    __builtin_prefetch(w.keys.data<float>() + at * rows + i);
    __builtin_prefetch(w.queries.data<float>() + query * rows + i);
  }
  for (std::int64_t j = column; j < column + count; j += 16) {
    __builtin_prefetch(w.values.data<float>() + at * columns + j);
    __builtin_prefetch(w.out.data<float>() + query * columns + j, 1);
  }
}

/// `vectors` vectors of columns of one head. The last may have only `available` lanes.
template <int vectors>
HWY_FLATTEN void run_columns(const DeltaRule& w, std::int64_t item, std::int64_t head,
                             std::int64_t column, std::int64_t available) {
  const std::int64_t heads = w.state.shape(1);
  const std::int64_t rows = w.state.shape(2);
  const std::int64_t columns = w.state.shape(3);
  const std::int64_t queries = w.out.shape(2) / heads;
  const std::int64_t gates = w.gates.shape(3);
  const std::int64_t steps = w.out.shape(1);
  float* const state = w.state.data<float>() + (item * heads + head) * rows * columns + column;

  // The columns lie together here, since a wide state's would fall in too few sets of the cache.
  using Row = std::array<Floats, vectors>;
  const Scratch scratch{rows * std::int64_t{sizeof(Row)}};
  Row* const decayed = scratch.region<Row>(0);
  const auto each = [](const auto& f) HWY_ATTR {
    Row row;
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) row[v] = f(v);
    return row;
  };
  const auto read = [&](const float* from) HWY_ATTR {
    return each([&](int v) HWY_ATTR { return load(df, from + v * width, available); });
  };
  const auto write = [&](const Row& row, float* to) HWY_ATTR {
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v)
      store(lanes::canonical(row[v]).raw, df, to + v * width, available);
  };
  const auto add_scaled = [&](const Row& sum, float factor, const Row& row) HWY_ATTR {
    return each([&](int v)
                    HWY_ATTR { return fused_multiply_add(hn::Set(df, factor), row[v], sum[v]); });
  };
  const Row zeros = each([](int) HWY_ATTR { return hn::Zero(df); });

  const float* const keys = w.keys.data<float>();
  const float* const all_gates = w.gates.data<float>();
  const std::int64_t gate_stride = gates == 1 ? 0 : 1;
  Row recalled = zeros;
  const auto decay = [&](std::int64_t at, std::int64_t i, const Row& row) HWY_ATTR {
    const Floats gate = hn::Set(df, all_gates[at * gates + i * gate_stride]);
    const Floats key = hn::Set(df, keys[at * rows + i]);
    HWY_UNROLL(4)
    for (int v = 0; v < vectors; ++v) {
      decayed[i][v] = hn::Mul(row[v], gate);
      recalled[v] = fused_multiply_add(key, decayed[i][v], recalled[v]);
    }
  };

  std::int64_t at = item * steps * heads + head;
  for (std::int64_t i = 0; i < rows; ++i) decay(at, i, read(state + i * columns));
  for (std::int64_t step = 0; step < steps; ++step, at += heads) {
    if (step + 2 < steps) prefetch_step(w, at + 2 * heads, column, vectors * width);
    Row update = read(w.values.data<float>() + at * columns + column);
    if (w.beta) {
      const Floats beta = hn::Set(df, w.beta.data<float>()[at]);
      update = each([&](int v) HWY_ATTR { return hn::Mul(beta, hn::Sub(update[v], recalled[v])); });
    }
    recalled = zeros;

    // Multiplies query q by the updated state, whose rows go to `keep`.
    const auto answer = [&](std::int64_t q, const auto& keep) HWY_ATTR {
      const float* query = w.queries.data<float>() + q * rows;
      Row sums = zeros;
      for (std::int64_t i = 0; i < rows; ++i) {
        const Row row = add_scaled(decayed[i], keys[at * rows + i], update);
        sums = add_scaled(sums, query[i], row);
        keep(i, row);
      }
      write(sums, w.out.data<float>() + q * columns + column);
    };
    for (std::int64_t q = 1; q < queries; ++q)
      answer(at * queries + q, [](std::int64_t, const Row&) {});
    // The next step's decay and recall share this sweep.
    if (step + 1 < steps) {
      answer(at * queries,
             [&](std::int64_t i, const Row& row) HWY_ATTR { decay(at + heads, i, row); });
    } else {
      answer(at * queries,
             [&](std::int64_t i, const Row& row) HWY_ATTR { write(row, state + i * columns); });
    }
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
