// The functions of two operands, and fma.

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "definition.hpp"
#include "real.hpp"
#include "samples.hpp"
#include "shortcut.hpp"

namespace anybf16::verify {
namespace {

using Bits = std::uint16_t;
using MpfrBinary = int (*)(mpfr_ptr, mpfr_srcptr, mpfr_srcptr, mpfr_rnd_t);

/// How far from a tie, in ulp of bfloat16, an estimate is trusted. It is 2^25 ulp of f64.
constexpr double tie_margin = 0x1p-20;

Check check_of_pairs(const char* name, DType result) {
  return {name, name, {DType::bf16, DType::bf16}, result, ""};
}

/// All 2^32 pairs. `expect(a, results)` gives the results of `a` with every second operand.
template <class Result, class Expect>
Sweep all_pairs(Expect expect) {
  return {1 << 16, [expect](std::size_t a, Table& table, std::size_t first) {
            std::fill_n(table.operands[0].at<Bits>(first), Sweep::row_length, a);
            Bits* const b = table.operands[1].at<Bits>(first);
            std::iota(b, b + Sweep::row_length, Bits{0});
            expect(static_cast<Bits>(a), table.expected.at<Result>(first));
          }};
}

/// A function that does not round, so that `rule` on the bits is all the reference it needs.
template <class Rule>
Definition on_bits(const char* name, Rule rule) {
  using Result = decltype(rule(Bits{}, Bits{}));
  return {check_of_pairs(name, sizeof(Result) == 1 ? DType::boolean : DType::bf16),
          [rule](const Operands& x) -> std::uint64_t { return rule(x[0], x[1]); }, pairs,
          all_pairs<Result>([rule](Bits a, Result* results) {
            for (std::size_t b = 0; b < Sweep::row_length; ++b) results[b] = rule(a, b);
          })};
}

/// Whether an f64 estimate that is on or near a tie rounds as the exact value does.
enum class NearTies { trusted, sent_to_mpfr };

/// A function that rounds. `Estimate` is the same function in f64.
template <class Estimate>
Definition rounded(const char* name, MpfrBinary function, Estimate, NearTies near_ties) {
  const auto reference = [function](const Operands& x) {
    return rounded_once(function, Real(DType::bf16, x[0]), Real(DType::bf16, x[1]));
  };
  const auto expect = [=](Bits a, Bits* results) {
    constexpr Bits unsettled = 0xffff;  // No result is this NaN.
    const std::span<const double> values = bf16_values();
    const double margin = near_ties == NearTies::trusted ? 0 : tie_margin;
    for (std::size_t b = 0; b < Sweep::row_length; ++b) {
      const Position position(Estimate{}(values[a], values[b]));
      results[b] = position.is_near_tie(margin) ? unsettled : position.nearest();
    }
    if (std::count(results, results + Sweep::row_length, unsettled) == 0) return;
    for (std::size_t b = 0; b < Sweep::row_length; ++b) {
      if (results[b] == unsettled) results[b] = reference({a, b});
    }
  };
  const auto sample = [] {
    return pairs_with_near_ties([](double a, double b) { return Estimate{}(a, b); });
  };
  return {check_of_pairs(name, DType::bf16), reference, sample, all_pairs<Bits>(expect)};
}

template <double (*function)(double, double)>
constexpr auto call = [](double a, double b) { return function(a, b); };

/// Grows with the value, by one from each number to the next. Both zeros have rank 0.
std::int16_t rank(Bits x) { return x & sign_bit ? sign_bit - x : x; }

/// The order of minimum and maximum, in which -0 is below +0.
bool is_below(Bits a, Bits b) { return rank(a) < rank(b) || (a == sign_bit && b == 0); }

template <class Compare>
constexpr auto ordered =
    [](Bits a, Bits b) { return !is_nan(a) && !is_nan(b) && Compare{}(rank(a), rank(b)); };

constexpr auto not_equal = [](Bits a, Bits b) { return !ordered<std::equal_to<>>(a, b); };

constexpr auto copysign = [](Bits a, Bits b) -> Bits { return (a & ~sign_bit) | (b & sign_bit); };

constexpr auto nextafter = [](Bits a, Bits b) -> Bits {
  if (is_nan(a) || is_nan(b)) return nan_bits;
  if (rank(a) == rank(b)) return b;
  if (rank(a) == 0) return copysign(1, b);
  return (rank(a) < rank(b)) == (rank(a) > 0) ? a + 1 : a - 1;
};

constexpr auto minimum = [](Bits a, Bits b) -> Bits {
  if (is_nan(a) || is_nan(b)) return nan_bits;
  return is_below(a, b) ? a : b;
};

constexpr auto maximum = [](Bits a, Bits b) -> Bits {
  if (is_nan(a) || is_nan(b)) return nan_bits;
  return is_below(a, b) ? b : a;
};

template <auto extremum>
constexpr auto skipping_nan =
    [](Bits a, Bits b) { return extremum(is_nan(a) ? b : a, is_nan(b) ? a : b); };

Definition ldexp_definition() {
  const auto reference = [](const Operands& x) {
    return rounded_once(mpfr_mul_2si, Real(DType::bf16, x[0]), static_cast<std::int32_t>(x[1]));
  };
  const std::vector<std::int32_t> exponents = ldexp_exponents();
  const auto fill = [exponents](std::size_t row, Table& table, std::size_t first) {
    const std::span<const double> values = bf16_values();
    // Within these bounds the product is exact in f64; beyond them the result no longer changes.
    const double scale = std::ldexp(1.0, std::clamp(exponents[row], -512, 512));
    for (std::size_t x = 0; x < Sweep::row_length; ++x) {
      table.operands[0].set(first + x, x);
      table.operands[1].set(first + x, exponents[row]);
      table.expected.set(first + x, Position(values[x] * scale).nearest());
    }
  };
  return {{"ldexp", "ldexp", {DType::bf16, DType::i32}, DType::bf16, ""},
          reference,
          ldexp_inputs,
          {exponents.size(), fill}};
}

Definition fma_definition() {
  const auto reference = [](const Operands& x) {
    return rounded_once(mpfr_fma, Real(DType::bf16, x[0]), Real(DType::bf16, x[1]),
                        Real(DType::bf16, x[2]));
  };
  return {{"fma", "fma", {DType::bf16, DType::bf16, DType::bf16}, DType::bf16, ""},
          reference,
          fma_inputs};
}

}  // namespace

std::vector<Definition> binary_definitions() {
  using enum NearTies;
  return {
      // Products and remainders are exact in f64. A sum or quotient of p-bit numbers survives being
      // rounded first to 2p + 2 bits or more.
      rounded("add", mpfr_add, std::plus<>{}, trusted),
      rounded("subtract", mpfr_sub, std::minus<>{}, trusted),
      rounded("multiply", mpfr_mul, std::multiplies<>{}, trusted),
      rounded("divide", mpfr_div, std::divides<>{}, trusted),
      rounded("fmod", mpfr_fmod, call<quick_fmod>, trusted),
      rounded("remainder", mpfr_remainder, call<quick_remainder>, trusted),
      rounded("pow", mpfr_pow, call<std::pow>, sent_to_mpfr),
      rounded("atan2", mpfr_atan2, call<quick_atan2>, sent_to_mpfr),
      rounded("hypot", mpfr_hypot, call<quick_hypot>, sent_to_mpfr),
      on_bits("copysign", copysign),
      on_bits("nextafter", nextafter),
      on_bits("minimum", minimum),
      on_bits("maximum", maximum),
      on_bits("fmin", skipping_nan<minimum>),
      on_bits("fmax", skipping_nan<maximum>),
      on_bits("equal", ordered<std::equal_to<>>),
      on_bits("not_equal", not_equal),
      on_bits("less", ordered<std::less<>>),
      on_bits("less_equal", ordered<std::less_equal<>>),
      on_bits("greater", ordered<std::greater<>>),
      on_bits("greater_equal", ordered<std::greater_equal<>>),
      ldexp_definition(),
      fma_definition(),
  };
}

}  // namespace anybf16::verify
