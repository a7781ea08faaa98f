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

/// Calls `rotate_head(in, cosines, sines, out)` with the start of each head in those tensors.
template <class Work, class RotateHead>
void for_each_head(const Work& work, const RotateHead& rotate_head) {
  const Tensor starts[] = {work.out.at(-1, 0), work.in.at(-1, 0), work.cosines.at(-1, 0),
                           work.sines.at(-1, 0)};
  constexpr std::int64_t heads_per_tile = 64;
  const Loop loop(std::array{starts, starts + 1, starts + 2, starts + 3}, Loop::Order::memory,
                  heads_per_tile);
  const auto rotate_tile = [&](const Loop::Tile& tile) HWY_ATTR {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      for (std::int64_t column = 0; column < tile.columns; ++column) {
        const auto start = [&](int operand) -> void* {
          const Plane& plane = tile.planes[operand];
          return plane.data + row * plane.row_stride + column * plane.column_stride;
        };
        rotate_head(start(1), start(2), start(3), start(0));
      }
    }
  };
  parallel_for(loop.tile_count(), work.out.size() / 2.0, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) rotate_tile(loop.tile(i));
  });
}

template <class Stored>
void rotate_as(const Rotate& work) {
  const std::int64_t pairs = work.cosines.shape(-1);
  const std::int64_t unchanged = work.in.shape(-1) - 2 * pairs;
  for_each_head(work, [&](void* in, void* cosines, void* sines, void* out) HWY_ATTR {
    const Head<Stored> head{static_cast<Stored*>(in), static_cast<float*>(cosines),
                            static_cast<float*>(sines), static_cast<Stored*>(out)};
    work.interleaved ? rotate_neighbours(head, pairs) : rotate_halves(head, pairs);
    if (unchanged > 0)
      std::memcpy(head.out + 2 * pairs, head.in + 2 * pairs, unchanged * sizeof(Stored));
  });
}

}  // namespace

void rotate(const Rotate& work) {
  work.in.dtype() == DType::bf16 ? rotate_as<Bf16Bits>(work) : rotate_as<float>(work);
}

void spelled_rotate(const primitive::SpelledRotate& work) {
  const std::int64_t half = work.in.shape(-1) / 2;
  for_each_head(work, [half](void* in, void* cosines, void* sines, void* out) HWY_ATTR {
    const auto times = [in](std::int64_t i, void* angles, std::int64_t j, std::int64_t n) HWY_ATTR {
      const auto x = load_wide(df, static_cast<Bf16Bits*>(in) + i, n);
      return lanes::multiply_bf16(x, load_wide(df, static_cast<Bf16Bits*>(angles) + j, n)).raw;
    };
    const auto rotated = [&](std::int64_t i, std::int64_t n) HWY_ATTR {
      return i < half ? hn::Sub(times(i, cosines, i, n), times(i + half, sines, i, n))
                      : hn::Add(times(i, cosines, i, n), times(i - half, sines, i, n));
    };
    // No vector may reach from one half into the other.
    const std::int64_t part = half % lanes_of<decltype(df)> == 0 ? 2 * half : half;
    for (std::int64_t first = 0; first < 2 * half; first += part) {
      store_rounded(static_cast<Bf16Bits*>(out) + first, part,
                    [&](std::int64_t i, std::int64_t n) HWY_ATTR { return rotated(first + i, n); });
    }
  });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

void add_rotate_kernels(Backend& backend) {
  constexpr std::string_view reason = "each element is read and written once";
  backend.add<primitive::Rotate>({"rotate.heads", reason, ANYBF16_FOR_ACTIVE_TARGET(rotate)});
  backend.add<primitive::SpelledRotate>(
      {"rotate.spelled", reason, ANYBF16_FOR_ACTIVE_TARGET(spelled_rotate)});
}

}  // namespace anybf16::cpu
#endif
