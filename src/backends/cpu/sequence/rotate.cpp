// The rotary embedding, in one pass.
#include <array>
#include <cstdint>
#include <cstring>

#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/loop.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "backends/cpu/runtime/threads.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/sequence/rotate.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/rounding-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

using primitive::Rotate;

constexpr hn::ScalableTag<float> df;

/// One head of one token.
template <class Stored>
struct Head {
  const Stored* in;
  const float* cosines;
  const float* sines;
  Stored* out;
};

template <class Stored>
HWY_INLINE void rotate_halves(const Head<Stored> head, std::int64_t pairs) {
  const auto times =
      [&](const Stored* half, const float* angles, std::int64_t i, std::int64_t n)
          HWY_ATTR { return hn::Mul(load_wide(df, half + i, n), load(df, angles + i, n)); };
  const Stored* a = head.in;
  const Stored* b = head.in + pairs;
  store_rounded(head.out, pairs, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    return hn::Sub(times(a, head.cosines, i, n), times(b, head.sines, i, n));
  });
  store_rounded(head.out + pairs, pairs, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    return hn::Add(times(a, head.sines, i, n), times(b, head.cosines, i, n));
  });
}

template <class Stored>
HWY_INLINE void rotate_neighbours(const Head<Stored> head, std::int64_t pairs) {
  store_rounded(head.out, 2 * pairs, [&](std::int64_t i, std::int64_t n) HWY_ATTR {
    // Both lanes of a pair get its angle.
    const auto doubled = [&](const float* angles) HWY_ATTR {
      const auto half =
          hn::ZeroExtendVector(df, load(hn::Half<decltype(df)>(), angles + i / 2, n / 2));
      return hn::InterleaveWholeLower(df, half, half);
    };
    const auto x = load_wide(df, head.in + i, n);
    return hn::AddSub(hn::Mul(x, doubled(head.cosines)),
                      hn::Mul(hn::Reverse2(df, x), doubled(head.sines)));
  });
}

/// A tile's elements are the starts of heads in the result, the input, the cosines and the sines.
template <class Stored>
void rotate_tile(const Rotate& work, const Loop::Tile& tile) {
  const std::int64_t pairs = work.cosines.shape(-1);
  const std::int64_t unchanged = work.in.shape(-1) - 2 * pairs;
  for (std::int64_t row = 0; row < tile.rows; ++row) {
    for (std::int64_t column = 0; column < tile.columns; ++column) {
      const auto start = [&](int operand) -> void* {
        const Plane& plane = tile.planes[operand];
        return plane.data + row * plane.row_stride + column * plane.column_stride;
      };
      const Head<Stored> head{static_cast<Stored*>(start(1)), static_cast<float*>(start(2)),
                              static_cast<float*>(start(3)), static_cast<Stored*>(start(0))};
      work.interleaved ? rotate_neighbours(head, pairs) : rotate_halves(head, pairs);
      if (unchanged > 0)
        std::memcpy(head.out + 2 * pairs, head.in + 2 * pairs, unchanged * sizeof(Stored));
    }
  }
}

}  // namespace

void rotate(const Rotate& work) {
  const Tensor starts[] = {work.out.at(-1, 0), work.in.at(-1, 0), work.cosines.at(-1, 0),
                           work.sines.at(-1, 0)};
  constexpr std::int64_t heads_per_tile = 64;
  const Loop loop(std::array{starts, starts + 1, starts + 2, starts + 3}, Loop::Order::memory,
                  heads_per_tile);
  const auto kernel = work.in.dtype() == DType::bf16 ? rotate_tile<Bf16Bits> : rotate_tile<float>;
  parallel_for(loop.tile_count(), work.out.size() / 2.0, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) kernel(work, loop.tile(i));
  });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_rotate_kernels(Backend& backend) {
  backend.add<primitive::Rotate>(
      {"rotate.heads", "each element is read and written once", ANYBF16_FOR_ACTIVE_TARGET(rotate)});
}

}  // namespace anybf16::cpu
#endif
