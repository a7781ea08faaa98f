// The f32 functions against the C library's f64 ones. ANYBF16_TEST_SAMPLES sets the number of
// inputs for each; the largest error of each is printed.

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <numbers>

#include "anybf16/lanes/scalar.hpp"
#include "random_floats.hpp"

namespace lanes_test {
namespace {

namespace lanes = anybf16::lanes;

/// A double function for each row of the function list.
namespace exact {

using std::abs, std::ceil, std::floor, std::trunc, std::rint, std::round, std::sqrt, std::cbrt,
    std::exp, std::exp2, std::expm1, std::log, std::log2, std::log10, std::log1p, std::sin,
    std::cos, std::tan, std::asin, std::acos, std::atan, std::sinh, std::cosh, std::tanh,
    std::asinh, std::acosh, std::atanh, std::erf, std::erfc, std::fmod, std::remainder,
    std::copysign, std::atan2;

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// x * gate, with the limit at x = -infinity.
double gated(double x, double gate) { return gate == 0 ? -0.0 : x * gate; }

/// The C library tells signalling NaN from quiet ones in pow and hypot, and we do not.
double quiet(double x) { return std::isnan(x) ? nan : x; }

double negative(double x) { return -x; }
double reciprocal(double x) { return 1 / x; }
double rsqrt(double x) { return 1 / sqrt(x); }
double exp10(double x) { return std::pow(10, x); }
double sigmoid(double x) { return 1 / (1 + exp(-x)); }
double silu(double x) { return gated(x, sigmoid(x)); }
double gelu(double x) { return gated(x, erfc(-x / std::numbers::sqrt2) / 2); }
double gelu_tanh(double x) {
  return gated(x, sigmoid(sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
}
double softplus(double x) { return x > 40 ? x : log1p(exp(x)); }

double add(double a, double b) { return a + b; }
double subtract(double a, double b) { return a - b; }
double multiply(double a, double b) { return a * b; }
double divide(double a, double b) { return a / b; }
double nextafter(double a, double b) { return std::nextafterf(a, b); }
double minimum(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return nan;
  return a < b || (a == b && std::signbit(a)) ? a : b;
}
double maximum(double a, double b) { return -minimum(-a, -b); }
double fmin(double a, double b) { return std::isnan(a) ? b : std::isnan(b) ? a : minimum(a, b); }
double fmax(double a, double b) { return -fmin(-a, -b); }
double pow(double a, double b) { return std::pow(quiet(a), quiet(b)); }
double hypot(double a, double b) { return std::hypot(quiet(a), quiet(b)); }

}  // namespace exact

/// Infinite if the two disagree on a sign, or on being NaN.
double error_in_ulp(float actual, double exact) {
  constexpr double wrong = std::numeric_limits<double>::infinity();
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) && std::isnan(actual) ? 0 : wrong;
  }
  if (std::signbit(actual) != std::signbit(exact)) return wrong;
  // Infinity counts as the number after the largest.
  const auto bounded = [](double x) { return std::min(std::abs(x), 0x1p128); };
  const int exponent = std::clamp(std::ilogb(bounded(exact)), -126, 127);
  return std::ldexp(std::abs(bounded(actual) - bounded(exact)), 23 - exponent);
}

struct Function {
  std::string name;
  float (*ours)(float, float);
  double (*exact)(double, double);
};

#define ANYBF16_UNARY(name)                                    \
  {#name, [](float a, float) { return lanes::name##_f32(a); }, \
   [](double a, double) { return exact::name(a); }},
#define ANYBF16_BINARY(name) {#name, lanes::name##_f32, exact::name},
// clang-format off
const std::vector<Function> functions = {
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)};
// clang-format on

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

double allowed_error(std::string_view name) {
  if (is_one_of(name,
                {"abs", "negative", "ceil", "floor", "trunc", "rint", "round", "fmod", "remainder",
                 "copysign", "nextafter", "minimum", "maximum", "fmin", "fmax"})) {
    return 0;
  }
  return is_one_of(name, {"add", "subtract", "multiply", "divide", "reciprocal", "sqrt"}) ? 0.5 : 2;
}

TEST(F32Functions, StayWithinTheirErrorBounds) {
  const char* const samples = std::getenv("ANYBF16_TEST_SAMPLES");
  const std::vector<FloatPair> pairs = float_pairs(samples ? std::stoul(samples) : 1 << 17);
  for (const Function& function : functions) {
    const bool keeps_nan = is_one_of(function.name, {"abs", "negative", "copysign"});
    double largest = 0;
    FloatPair worst{};
    for (const FloatPair x : pairs) {
      const float actual = function.ours(x.a, x.b);
      if (std::isnan(actual) && !keeps_nan) {
        ASSERT_EQ(lanes::as_u32(actual), 0x7fc00000)
            << function.name << " of " << x.a << ", " << x.b;
      }
      const double error = error_in_ulp(actual, function.exact(x.a, x.b));
      if (error > largest) {
        largest = error;
        worst = x;
      }
    }
    std::cout << function.name << ": " << largest << " ulp\n";
    EXPECT_LE(largest, allowed_error(function.name))
        << function.name << " of " << std::hexfloat << worst.a << ", " << worst.b;
  }
}

}  // namespace
}  // namespace lanes_test
