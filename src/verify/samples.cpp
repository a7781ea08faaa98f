#include "samples.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "real.hpp"
#include "shortcut.hpp"

namespace anybf16::verify {
namespace {

using Bits = std::uint64_t;

/// The values at which functions change their behaviour, with both signs.
std::vector<Bits> special_values() {
  constexpr std::array<Bits, 24> magnitudes = {
      0x0000, 0x0001, 0x0002, 0x0003, 0x0040, 0x007f,  // zero and subnormals
      0x0080, 0x0081, 0x00ff,                          // the lowest normal binade
      0x3f00, 0x3f7f, 0x3f80, 0x3f81, 0x3fc0,          // 0.5, 1 and its neighbours, 1.5
      0x4000, 0x4040, 0x437f, 0x4380,                  // 2, 3, the last odd integer, 256
      0x7f00, 0x7f7f, 0x7f80,                          // the top binade and infinity
      0x7f81, 0x7fc0, 0x7fff,                          // signalling, canonical and quiet NaN
  };
  std::vector<Bits> values;
  for (const Bits magnitude : magnitudes) {
    values.insert(values.end(), {magnitude, magnitude | sign_bit});
  }
  return values;
}

/// Uses only the engine's raw output: the standard's distributions differ between libraries.
class Random {  // NOLINT(bugprone-random-generator-seed): runs must be repeatable
 public:
  Bits bits() { return engine_(); }
  int between(int low, int high) { return low + static_cast<int>(bits() % (high - low + 1)); }
  Bits any_bf16() { return bits() & 0xffff; }

  /// A finite bfloat16 of either sign whose exponent is within `spread` of `exponent`.
  Bits bf16_near(int exponent, int spread) {
    const Bits field = std::clamp(127 + exponent + between(-spread, spread), 0, 254);
    return (any_bf16() & ~infinity_bits) | field << 7;
  }

  /// Uniform bits alone would rarely make a sum inexact, a power finite or an operand subnormal.
  Operands pair() {
    switch (between(0, 4)) {
      case 0: return {any_bf16(), any_bf16()};
      case 1: return {bf16_near(0, 6), bf16_near(0, 6)};
      case 2: return {bf16_near(-124, 4), bf16_near(0, 8)};
      case 3: return {bf16_near(-124, 4), bf16_near(-124, 4)};
      default:
        const int exponent = between(-127, 127);
        return {bf16_near(exponent, 0), bf16_near(exponent, 10)};
    }
  }

 private:
  std::mt19937_64 engine_;
};

int exponent_of(Bits bf16) { return static_cast<int>((bf16 & infinity_bits) >> 7) - 127; }

/// Adds `bits`, and the values one unit and one random power of two below 2^width to either side.
/// The far neighbours catch a sticky bit that is gathered from only some of the dropped bits.
void add_neighbourhood(Inputs& inputs, Bits bits, int width, Random& random) {
  const Bits far = Bits{1} << random.between(0, std::max(width - 1, 0));
  for (const Bits value : {bits, bits + 1, bits - 1, bits + far, bits - far}) {
    inputs.push_back({value});
  }
}

Inputs wide_floats(DType dtype) {
  Random random;
  std::vector<Bits> anchors = special_values();
  for (int i = 0; i < 8192; ++i) anchors.push_back(random.any_bf16());
  for (Bits subnormal = 0; subnormal < 0x80; ++subnormal) anchors.push_back(subnormal);

  Inputs inputs;
  for (const Bits anchor : anchors) {
    Real value(DType::bf16, anchor);
    Real half_ulp;
    const int exponent = std::max(exponent_of(anchor), -126) - 8;
    mpfr_set_si_2exp(half_ulp, anchor & sign_bit ? -1 : 1, exponent, MPFR_RNDN);
    const int dropped_bits = format_of(dtype).fraction_bits - 8;
    add_neighbourhood(inputs, encode(value, dtype), dropped_bits, random);
    mpfr_add(value, value, half_ulp, MPFR_RNDN);
    add_neighbourhood(inputs, encode(value, dtype), dropped_bits, random);
    inputs.push_back({random.bits()});
  }
  return inputs;
}

Inputs wide_integers(DType dtype) {
  Random random;
  Inputs inputs;
  for (Bits small = 0; small < 256; ++small) inputs.push_back({small});
  // Nine leading bits make a bfloat16 if they are even, and a tie if they are odd.
  for (int shift = 0; shift + 9 <= 8 * size_of(dtype); ++shift) {
    for (Bits leading = 256; leading < 512; ++leading) {
      add_neighbourhood(inputs, leading << shift, shift, random);
    }
  }
  const std::size_t positive = inputs.size();
  for (std::size_t i = 0; i < positive; ++i) inputs.push_back({-inputs[i][0]});
  return inputs;
}

}  // namespace

Inputs every_value(DType dtype) {
  Inputs inputs(std::size_t{1} << 8 * size_of(dtype));
  for (Bits bits = 0; bits < inputs.size(); ++bits) inputs[bits] = {bits};
  return inputs;
}

Inputs pairs() {
  Random random;
  Inputs inputs;
  const std::vector<Bits> specials = special_values();
  for (const Bits a : specials) {
    for (const Bits b : specials) inputs.push_back({a, b});
    for (int i = 0; i < 256; ++i) {
      const Bits b = random.any_bf16();
      inputs.insert(inputs.end(), {{a, b}, {b, a}});
    }
  }
  while (inputs.size() < 1 << 17) inputs.push_back(random.pair());
  return inputs;
}

Inputs pairs_with_near_ties(double (*estimate)(double, double)) {
  const std::span<const double> values = bf16_values();
  Random random;
  Inputs inputs = pairs();
  const std::size_t limit = inputs.size() + (1 << 16);
  // A result computed in f32 goes wrong within about 2^-16 ulp of a tie. This many tries find
  // dozens of such pairs, or show that the function has few.
  for (int tries = 0; tries < 1 << 22 && inputs.size() < limit; ++tries) {
    const Operands pair = random.pair();
    const Position position(estimate(values[pair[0]], values[pair[1]]));
    if (position.is_near_tie(0x1p-9)) inputs.push_back(pair);
  }
  return inputs;
}

std::vector<std::int32_t> ldexp_exponents() {
  using Limits = std::numeric_limits<std::int32_t>;
  std::vector<std::int32_t> exponents = {Limits::min(), Limits::max()};
  for (int shift = 9; shift < 31; ++shift) {
    exponents.insert(exponents.end(), {1 << shift, -(1 << shift)});
  }
  for (int exponent = -270; exponent <= 270; ++exponent) exponents.push_back(exponent);
  return exponents;
}

Inputs ldexp_inputs() {
  Random random;
  Inputs inputs;
  const auto add = [&](Bits x, std::int32_t n) {
    inputs.push_back({x, static_cast<std::uint32_t>(n)});
  };
  for (const std::int32_t exponent : ldexp_exponents()) {
    for (const Bits x : special_values()) add(x, exponent);
    for (int i = 0; i < 64; ++i) add(random.any_bf16(), exponent);
  }
  // Only a subnormal result is rounded.
  for (Bits x = 0; x <= 0xffff; ++x) add(x, random.between(-135, -126) - exponent_of(x));
  return inputs;
}

Inputs fma_inputs() {
  const std::span<const double> values = bf16_values();
  const std::vector<Bits> specials = special_values();
  Random random;
  Inputs inputs;
  for (const Bits a : specials) {
    for (const Bits b : specials) {
      for (const Bits c : specials) inputs.push_back({a, b, c});
    }
  }
  const std::size_t limit = inputs.size() + (1 << 18);
  while (inputs.size() < limit) {
    // Products reach past both ends of f32's range, where the sum may still be inside it.
    const int exponent = random.between(-160, 130);
    const Bits a = random.bf16_near(exponent / 2, 70);
    const Bits b = random.bf16_near(exponent - exponent_of(a), 0);
    const Position product(values[a] * values[b]);
    if (product.is_near_tie(0x1p-20)) {
      // Any addend breaks the tie, even one too small for a sum in f64 to notice.
      for (int i = 0; i < 32; ++i) inputs.push_back({a, b, random.bf16_near(exponent - 50, 42)});
      inputs.insert(inputs.end(), {{a, b, 0}, {a, b, 1}, {a, b, sign_bit | 1}});
    }
    const Bits cancelling = product.nearest() ^ sign_bit;
    const Bits overlapping = random.bf16_near(exponent, 10);
    inputs.push_back({a, b, random.between(0, 3) == 0 ? cancelling : overlapping});
    for (int i = 0; i < 16; ++i) {
      const Bits c = random.bf16_near(exponent, 10);
      const Position sum(values[a] * values[b] + values[c]);
      if (sum.is_near_tie(0x1p-8)) inputs.push_back({a, b, c});
    }
  }
  return inputs;
}

Inputs cast_inputs(DType from) {
  if (size_of(from) <= 2) return every_value(from);
  Inputs inputs = is_float(from) ? wide_floats(from) : wide_integers(from);
  for (Operands& input : inputs) input[0] &= all_ones(from);
  return inputs;
}

}  // namespace anybf16::verify
