#include "ops/random.hpp"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "core/element.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/indexing.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"

namespace anybf16::ops {
namespace {

// The constants of SplitMix64, by Steele, Lea and Flood.
constexpr std::uint64_t golden_gamma = 0x9e3779b97f4a7c15;
constexpr std::uint64_t first_mixer = 0xbf58476d1ce4e5b9;
constexpr std::uint64_t second_mixer = 0x94d049bb133111eb;

Expr times_word(Expr x, std::uint64_t word) {
  return x * x.program->constant_at(&word, DType::u64);
}

Expr shifted_right(Expr x, int bits) { return apply(Op::shift_right, {x, x.constant(bits)}); }

Expr mixed(Expr x) {
  x = times_word(x ^ shifted_right(x, 30), first_mixer);
  x = times_word(x ^ shifted_right(x, 27), second_mixer);
  return x ^ shifted_right(x, 31);
}

/// `formula` of each element's 64 random bits. The seed is mixed first, so that the streams of
/// neighbouring seeds lie far apart.
template <class Formula>
Tensor from_random_bits(const Dims& shape, std::uint64_t seed, const Formula& formula) {
  const Tensor start = map(mixed, Tensor::copy_of(&seed, DType::u64, {}));
  const auto element = [&](Expr state, Expr i) {
    return formula(mixed(state + times_word(cast(i, DType::u64) + 1.0, golden_gamma)));
  };
  return reshape(map(element, start, arange(element_count(shape))), shape);
}

/// In [0, 1), from as many of the high bits as the f32 or f64 `dtype` holds.
Expr unit_fraction(Expr bits, DType dtype) {
  const int precision = dtype == DType::f64 ? 53 : 24;
  const Expr whole =
      cast(shifted_right(bits, 64 - precision), dtype == DType::f64 ? DType::i64 : DType::i32);
  return cast(whole, dtype) * std::ldexp(1.0, -precision);
}

void require_random_type(DType dtype) {
  require(is_float(dtype), "random numbers cannot be {}", dtype);
}

}  // namespace

std::uint64_t fresh_seed() {
  std::random_device source;
  return std::uniform_int_distribution<std::uint64_t>()(source);
}

Tensor random_uniform(const Dims& shape, double low, double high, DType dtype, std::uint64_t seed) {
  require_random_type(dtype);
  return from_random_bits(shape, seed, [&](Expr bits) {
    const Expr x = cast(unit_fraction(bits, accumulator_type(dtype)) * (high - low) + low, dtype);
    // What rounds up to the end of the range goes to its start, which rounding has left short.
    return select(x == high, x.constant(low), x);
  });
}

/// By Box and Muller's method, in f32, whose functions are the same on every device.
Tensor random_normal(const Dims& shape, double mean, double deviation, DType dtype,
                     std::uint64_t seed) {
  require_random_type(dtype);
  return from_random_bits(shape, seed, [&](Expr bits) {
    const Expr above_zero =
        (cast(cast(bits & double{UINT32_MAX}, DType::i64), DType::f32) + 0.5) * 0x1p-32;
    const Expr angle = unit_fraction(bits, DType::f32) * (2 * std::numbers::pi);
    const Expr standard = sqrt(log(above_zero) * -2.0) * cos(angle);
    return cast(cast(standard, accumulator_type(dtype)) * deviation + mean, dtype);
  });
}

/// A binary search for the first class whose running total is past the draw.
Tensor random_classes(const Tensor& logits, std::int64_t samples, std::uint64_t seed) {
  require(logits.rank() == 2 && logits.shape(1) > 0, "expected [batch, classes], got {}", logits);
  require_random_type(logits.dtype());
  const Tensor totals = scan(Op::add, softmax(widen(logits), 1), 1);
  const Dims shape{logits.shape(0), samples};
  const Tensor draws =
      map([](Expr unit, Expr all) { return unit * all; },
          random_uniform(shape, 0, 1, totals.dtype(), seed), totals.at(1, -1).unsqueeze(1));
  const auto last = static_cast<double>(logits.shape(1) - 1);
  Tensor passed = full(shape, 0, DType::i64);
  for (auto step = std::bit_floor<std::uint64_t>(logits.shape(1)); step > 0; step /= 2) {
    const auto further = [&](Expr count) {
      return minimum(count + static_cast<double>(step), last);
    };
    const Tensor before =
        map([&](Expr count) { return maximum(further(count) - 1.0, 0.0); }, passed);
    passed = map([&](Expr count, Expr total,
                     Expr draw) { return select(total <= draw, further(count), count); },
                 passed, gather_elements(totals, before, 1), draws);
  }
  return passed;
}

}  // namespace anybf16::ops
