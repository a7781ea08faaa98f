// The checker passes right implementations and catches the faults that real libraries have.

#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cmath>
#include <stdexcept>
#include <thread>

#include "anybf16/verify.hpp"

namespace anybf16::verify {
namespace {

using Bits = std::uint16_t;

float widen(Bits x) { return std::bit_cast<float>(std::uint32_t{x} << 16); }

Bits add_and_truncate(float x, std::uint32_t bias) {
  return std::isnan(x) ? 0x7fc0 : (std::bit_cast<std::uint32_t>(x) + bias) >> 16;
}

Bits truncate(float x) { return add_and_truncate(x, 0); }
Bits ties_away(float x) { return add_and_truncate(x, 0x8000); }
Bits nearest(float x) { return add_and_truncate(x, 0x7fff + (truncate(x) & 1)); }
Bits flushing(float x) { return nearest(std::abs(x) < 0x1p-126F ? x * 0 : x); }

template <class From = Bits, class Function>
Implementation unary(Function function) {
  return [function](const Batch& batch) {
    const auto* x = static_cast<const From*>(batch.operands[0]);
    auto* result = static_cast<Bits*>(batch.result);
    for (std::size_t i = 0; i < batch.size; ++i) result[i] = function(x[i]);
  };
}

/// Calls `function` with the bfloat16 operands as floats. Those that the check lacks are 0.
template <class Function>
Implementation through_float(Function function) {
  return [function](const Batch& batch) {
    for (std::size_t i = 0; i < batch.size; ++i) {
      std::array<float, 3> x{};
      for (std::size_t k = 0; k < batch.operands.size(); ++k) {
        x[k] = widen(static_cast<const Bits*>(batch.operands[k])[i]);
      }
      static_cast<Bits*>(batch.result)[i] = function(x);
    }
  };
}

std::uint64_t mismatches(const char* name, const Implementation& implementation,
                         const Options& options = {}) {
  return run(check_named(name), implementation, options).mismatches;
}

TEST(PlantedFault, InTheRoundingOfACast) {
  const Sample sample(check_named("cast_float32_to_bfloat16"));
  EXPECT_EQ(sample.run(unary<float>(nearest)).mismatches, 0);
  for (const auto fault : {truncate, ties_away, flushing}) {
    EXPECT_GT(sample.run(unary<float>(fault)).mismatches, 100);
  }
}

TEST(PlantedFault, InTheRoundingOfArithmetic) {
  const Sample add(check_named("add"));
  const Sample multiply(check_named("multiply"));
  for (const auto round : {nearest, truncate, ties_away, flushing}) {
    const Report sums = add.run(through_float([=](auto x) { return round(x[0] + x[1]); }));
    const Report products = multiply.run(through_float([=](auto x) { return round(x[0] * x[1]); }));
    EXPECT_EQ(sums.mismatches == 0, round == nearest) << to_string(sums);
    EXPECT_EQ(products.mismatches == 0, round == nearest) << to_string(products);
  }
}

TEST(PlantedFault, OfRoundingTwice) {
  const auto via_float = [](auto x) { return nearest(static_cast<float>(x)); };
  EXPECT_GT(mismatches("cast_float64_to_bfloat16", unary<double>(via_float)), 0);
  EXPECT_GT(mismatches("cast_int32_to_bfloat16", unary<std::int32_t>(via_float)), 0);
  EXPECT_GT(mismatches("cast_uint64_to_bfloat16", unary<std::uint64_t>(via_float)), 0);

  const auto pow = [&](auto x) { return via_float(std::pow(double{x[0]}, double{x[1]})); };
  const auto atan2 = [&](auto x) { return via_float(std::atan2(double{x[0]}, double{x[1]})); };
  const auto fma = [](auto x) { return nearest(std::fma(x[0], x[1], x[2])); };
  EXPECT_GT(mismatches("pow", through_float(pow)), 0);
  EXPECT_GT(mismatches("atan2", through_float(atan2)), 0);
  EXPECT_GT(mismatches("fma", through_float(fma)), 0);
}

// The textbook formulas in f64 share nothing with the reference's. They are right except at the
// false ties near zero, and where 1 + erf or 1 + tanh cancels.
TEST(Checker, AgreesWithTextbookActivationsWhereThoseAreAccurate) {
  const auto expect_agreement = [](const char* name, auto formula) {
    for (Bits x = 0x3800; x < 0x4080; ++x) {
      for (const Bits bits : {x, static_cast<Bits>(x | 0x8000)}) {
        const double reference = widen(expected(check_named(name), {bits}));
        const double half_ulp = std::ldexp(1.0, std::ilogb(reference) - 8);
        ASSERT_NEAR(formula(double{widen(bits)}), reference, half_ulp) << name << " of " << bits;
      }
    }
  };
  expect_agreement("sigmoid", [](double x) { return 1 / (1 + std::exp(-x)); });
  expect_agreement("silu", [](double x) { return x / (1 + std::exp(-x)); });
  expect_agreement("softplus", [](double x) { return std::log(1 + std::exp(x)); });
  expect_agreement("gelu", [](double x) { return x / 2 * (1 + std::erf(x / std::sqrt(2))); });
  expect_agreement("gelu_tanh", [](double x) {
    return x / 2 * (1 + std::tanh(0.7978845608028654 * (x + 0.044715 * x * x * x)));
  });
}

TEST(Checker, ReportsTheOneWrongInput) {
  const Report report =
      run(check_named("abs"), unary([](Bits x) { return x == 0xbf80 ? 0x1234 : x & 0x7fff; }));
  EXPECT_EQ(to_string(report),
            "abs: 1 mismatches in 65536 inputs\n  0xbf80 gives 0x1234, expected 0x3f80");
}

TEST(Checker, AcceptsOtherNansOnlyOnRequest) {
  const auto floor = through_float(
      [](auto x) -> Bits { return std::isnan(x[0]) ? 0xffff : truncate(std::floor(x[0])); });
  EXPECT_EQ(mismatches("floor", floor), 254);
  EXPECT_EQ(mismatches("floor", floor, {.any_nan = true}), 0);
}

TEST(Checker, AcceptsEitherNeighbourFromAStochasticCast) {
  const Sample sample(check_named("cast_float32_to_bfloat16_stochastic"));
  const auto with_bias = [](std::uint32_t bias) {
    return unary<float>([bias](float x) { return add_and_truncate(x, bias); });
  };
  EXPECT_EQ(sample.run(with_bias(0)).mismatches, 0);
  EXPECT_EQ(sample.run(with_bias(0xffff)).mismatches, 0);
  EXPECT_GT(sample.run(with_bias(0x10000)).mismatches, 0);
}

TEST(Checker, FindsOneWrongFloatAmongAllInAFullRun) {
  const auto cast = unary<std::uint32_t>(
      [](std::uint32_t x) { return x == 0xc0de1234 ? 0 : nearest(std::bit_cast<float>(x)); });
  const std::thread::id caller = std::this_thread::get_id();
  std::uint64_t done = 0;
  const auto progress = [&](std::uint64_t now, std::uint64_t /*total*/) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    done = now;
  };
  const Report report =
      run(check_named("cast_float32_to_bfloat16"), cast, {.full = true, .progress = progress});
  EXPECT_EQ(report.inputs, 1ULL << 32);
  EXPECT_EQ(done, report.inputs);
  ASSERT_EQ(report.mismatches, 1);
  EXPECT_EQ(report.examples[0].operands[0], 0xc0de1234);
}

TEST(Checker, KeepsTheCallersFloatingPointStateOutOfTheReference) {
  const auto ldexp = [](const Batch& batch) {
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    const auto* x = static_cast<const Bits*>(batch.operands[0]);
    const auto* n = static_cast<const std::int32_t*>(batch.operands[1]);
    std::fesetround(FE_TONEAREST);
    for (std::size_t i = 0; i < batch.size; ++i) {
      static_cast<Bits*>(batch.result)[i] = nearest(std::ldexp(widen(x[i]), n[i]));
    }
    std::fesetround(FE_UPWARD);
  };
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(mismatches("ldexp", ldexp, {.full = true}), 0);
  std::fesetround(FE_TONEAREST);
}

TEST(Checker, PassesOnWhatTheImplementationThrows) {
  const auto failing = [](const Batch&) { throw std::logic_error("no device"); };
  EXPECT_THROW(run(check_named("abs"), failing), std::logic_error);
}

}  // namespace
}  // namespace anybf16::verify
