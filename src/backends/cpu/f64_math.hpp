// The elementwise functions in f64, on the C library.
#pragma once

#include <cmath>
#include <numbers>

namespace anybf16::cpu::f64 {

using std::abs, std::ceil, std::floor, std::trunc, std::rint, std::round, std::copysign;
using std::acos, std::acosh, std::asin, std::asinh, std::atan, std::atan2, std::atanh;
using std::cbrt, std::sqrt, std::hypot, std::pow, std::fmod, std::remainder, std::nextafter;
using std::cos, std::cosh, std::sin, std::sinh, std::tan, std::tanh, std::erf, std::erfc;
using std::exp, std::exp2, std::expm1, std::log, std::log10, std::log1p, std::log2;

inline double negative(double x) { return -x; }
inline double add(double a, double b) { return a + b; }
inline double subtract(double a, double b) { return a - b; }
inline double multiply(double a, double b) { return a * b; }
inline double divide(double a, double b) { return a / b; }
inline double reciprocal(double x) { return 1 / x; }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline double exp10(double x) { return pow(10, x); }

inline double maximum(double a, double b) {
  return a > b || std::isnan(a) || (a == b && std::signbit(b)) ? a : b;
}
inline double minimum(double a, double b) { return -maximum(-a, -b); }
inline double fmax(double a, double b) {
  return std::isnan(a) ? b : std::isnan(b) ? a : maximum(a, b);
}
inline double fmin(double a, double b) { return -fmax(-a, -b); }

inline double sigmoid(double x) { return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x)); }
inline double softplus(double x) { return maximum(x, 0) + log1p(exp(-abs(x))); }

/// x * gate, with the limit zero where the gate has closed on -infinity.
inline double gated(double x, double gate) { return gate == 0 ? -0.0 : x * gate; }
inline double silu(double x) { return gated(x, sigmoid(x)); }
inline double gelu(double x) { return gated(x, erfc(-x / std::numbers::sqrt2) / 2); }
inline double gelu_tanh(double x) {
  constexpr double scale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return gated(x, sigmoid(scale * (x + 0.044715 * x * x * x)));
}

}  // namespace anybf16::cpu::f64
