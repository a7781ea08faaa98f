// One row times a few columns. Each sum is a chain of FMAs that wait for each other, and there are
// too few sums to hide that. So the chains of several contraction blocks run side by side.
#include <algorithm>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/scratch.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/shapes.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/product/narrow_product.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/product/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

constexpr int most_chains = 4;

/// One vector of the right operand's columns, and the whole left row.
struct Columns {
  const float* left;
  const Bf16Bits* right;
  std::int64_t count;
  std::int64_t k_stride;
  std::int64_t n_stride;
  const Bf16Bits* end;  ///< Of the whole right operand.
};

/// Adds the terms from `first` to before `end` of each of `count` blocks, from `block` on.
template <int count>
HWY_NOINLINE void advance_by_rows(const Columns& shared, std::int64_t block, std::int64_t first,
                                  std::int64_t end, float* sums) {
  const Columns x = shared;
  Floats chains[count];
  for (int c = 0; c < count; ++c) chains[c] = hn::Load(df, sums + c * width);
  for (std::int64_t i = block * contraction_block + first; first < end; ++first, ++i) {
    HWY_UNROLL(4)
    for (int c = 0; c < count; ++c) {
      // Lanes past the last column read on into the next row. Their sums are dropped.
      const Bf16Bits* row = x.right + (i + c * contraction_block) * x.k_stride;
      chains[c] = fused_multiply_add(hn::Set(df, x.left[i + c * contraction_block]),
                                     load_wide(df, row, x.end - row), chains[c]);
    }
  }
  for (int c = 0; c < count; ++c) hn::Store(chains[c], df, sums + c * width);
}

/// The same for columns that are contiguous along k, which it transposes a square at a time.
void advance_by_columns(const Columns& shared, int count, std::int64_t block, std::int64_t first,
                        std::int64_t end, float* sums) {
  const Columns x = shared;
  const Bf16Bits* columns[width];  // Lanes past the last column repeat it.
  for (int j = 0; j < width; ++j)
    columns[j] = x.right + std::min<std::int64_t>(j, x.count - 1) * x.n_stride;
  const auto add_square = [&](std::int64_t terms) HWY_ATTR __attribute__((always_inline)) {
    for (int c = 0; c < count; ++c) {
      const std::int64_t i = (block + c) * contraction_block + first;
      Words square[width];
      HWY_UNROLL(16)
      for (int j = 0; j < width; ++j) square[j] = hn::BitCast(du, load(dh, columns[j] + i, terms));
      transpose(du, square);
      Floats chain = hn::Load(df, sums + c * width);
      HWY_UNROLL(32)
      for (int term = 0; term < 2 * width; ++term) {
        if (term >= terms) break;
        const Words half = term % 2 == 0 ? hn::ShiftLeft<16>(square[term / 2])
                                         : hn::And(square[term / 2], hn::Set(du, 0xffff0000));
        chain = fused_multiply_add(hn::Set(df, x.left[i + term]), hn::BitCast(df, half), chain);
      }
      hn::Store(chain, df, sums + c * width);
    }
  };
  for (; first + 2 * width <= end; first += 2 * width) add_square(2 * width);
  if (first < end) add_square(end - first);
}

void advance(const Columns& x, int count, std::int64_t block, std::int64_t first, std::int64_t end,
             float* sums) {
  if (count == 0 || first == end) return;
  if (x.n_stride != 1) return advance_by_columns(x, count, block, first, end, sums);
  constexpr decltype(&advance_by_rows<1>) by_count[most_chains] = {
      advance_by_rows<1>, advance_by_rows<2>, advance_by_rows<3>, advance_by_rows<4>};
  by_count[count - 1](x, block, first, end, sums);
}

Floats sums_of(const Columns& x, std::int64_t k) {
  const std::int64_t blocks = ceil_div(k, contraction_block);
  Floats total = hn::Zero(df);
  for (std::int64_t block = 0; block < blocks; block += most_chains) {
    const auto count = static_cast<int>(std::min<std::int64_t>(most_chains, blocks - block));
    // Only the last block can be short.
    const std::int64_t shortest =
        std::min(contraction_block, k - (block + count - 1) * contraction_block);
    HWY_ALIGN float sums[most_chains * width] = {};
    advance(x, count, block, 0, shortest, sums);
    advance(x, count - 1, block, shortest, contraction_block, sums);
    for (int c = 0; c < count; ++c) {
      const Floats chain = hn::Load(df, sums + c * width);
      total = block + c == 0 ? chain : hn::Add(total, chain);
    }
  }
  return total;
}

}  // namespace

void multiply_narrow(const primitive::Matmul& work) {
  const Tensor& b = work.b;
  const std::int64_t k = b.shape(0);
  const std::int64_t n = b.shape(1);
  const Scratch scratch{k * 4, round_up(n, width) * 4};
  auto* left = scratch.region<float>(0);
  auto* sums = scratch.region<float>(1);
  for (std::int64_t i = 0; i < k; i += width)
    hn::Store(load_wide(df, work.a.data<Bf16Bits>() + i, k - i), df, left + i);

  // One column may have any stride, and is then read as rows.
  const std::int64_t n_stride = b.stride(0) == 1 && b.stride(1) != 1 ? b.stride(1) : 1;
  const auto* end =
      reinterpret_cast<const Bf16Bits*>(b.buffer()->host() + b.span_in_buffer().second);
  for (std::int64_t j = 0; j < n; j += width) {
    const Columns columns{.left = left,
                          .right = b.data<Bf16Bits>() + j * n_stride,
                          .count = n - j,
                          .k_stride = b.stride(0),
                          .n_stride = n_stride,
                          .end = end};
    hn::Store(sums_of(columns, k), df, sums + j);
  }
  tile_kernels().finish({.sums = sums,
                         .sums_stride = 0,
                         .bias = work.bias ? work.bias.data<float>() : nullptr,
                         .out = work.out.data(),
                         .out_stride = 0,
                         .dtype = work.out.dtype(),
                         .rows = 1,
                         .columns = n});
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_narrow_product_kernels(Backend& backend) {
  constexpr auto is_narrow = [](const primitive::Matmul& work) {
    constexpr std::int64_t most_columns = 48;
    constexpr std::int64_t most_weights = 256 << 10;  // More are worth several threads.
    return work.a.rank() == 2 && work.a.shape(0) == 1 && work.b.shape(1) <= most_columns &&
           work.b.size() <= most_weights && work.a.dtype() == DType::bf16 &&
           work.b.dtype() == DType::bf16 && !is_packed(work.b);
  };
  backend.add<primitive::Matmul>({"product.narrow", "one row and few columns have too few chains",
                                  ANYBF16_FOR_ACTIVE_TARGET(multiply_narrow), 4, is_narrow});
}

}  // namespace anybf16::cpu
#endif
