// The elementwise functions of the 64-bit types, in the subset common to C++ and OpenCL C. The
// includer supplies ANYBF16_LANE, the C library's f64 functions, and the types i64 and u64.
#ifndef ANYBF16_CORE_WIDE_FUNCTIONS_H
#define ANYBF16_CORE_WIDE_FUNCTIONS_H

// Integers wrap, so their arithmetic is unsigned. The caller refuses a divisor of zero.

#define ANYBF16_INTEGER_FUNCTIONS(T)                                                               \
  ANYBF16_LANE T negative_##T(T x) { return (T)(0 - (u64)x); }                                     \
  ANYBF16_LANE T abs_##T(T x) { return is_negative_##T(x) ? negative_##T(x) : x; }                 \
  ANYBF16_LANE T add_##T(T a, T b) { return (T)((u64)a + (u64)b); }                                \
  ANYBF16_LANE T subtract_##T(T a, T b) { return (T)((u64)a - (u64)b); }                           \
  ANYBF16_LANE T multiply_##T(T a, T b) { return (T)((u64)a * (u64)b); }                           \
  ANYBF16_LANE T minimum_##T(T a, T b) { return a < b ? a : b; }                                   \
  ANYBF16_LANE T maximum_##T(T a, T b) { return a < b ? b : a; }                                   \
  ANYBF16_LANE T shift_left_##T(T a, T b) { return (u64)b < 64 ? (T)((u64)a << b) : 0; }           \
  ANYBF16_LANE T shift_right_##T(T a, T b) { return (u64)b < 64 ? a >> b : a >> 63 >> 1; }         \
  /* The lowest value divided by -1 would trap. */                                                 \
  ANYBF16_LANE T divide_##T(T a, T b) {                                                            \
    return b == 0 ? 0 : is_negative_##T(b) && b == (T)(-1) ? negative_##T(a) : a / b;              \
  }                                                                                                \
  ANYBF16_LANE T fmod_##T(T a, T b) { return subtract_##T(a, multiply_##T(divide_##T(a, b), b)); } \
  ANYBF16_LANE T pow_##T(T base, T exponent) {                                                     \
    u64 result = 1;                                                                                \
    u64 square = is_negative_##T(exponent) ? divide_##T(1, base) : base;                           \
    for (u64 rest = exponent; rest != 0; rest >>= 1, square *= square) {                           \
      if ((rest & 1) != 0) result *= square;                                                       \
    }                                                                                              \
    return (T)result;                                                                              \
  }

ANYBF16_LANE bool is_negative_i64(i64 x) { return x < 0; }
#define is_negative_u64(x) false
ANYBF16_INTEGER_FUNCTIONS(i64)
ANYBF16_INTEGER_FUNCTIONS(u64)

#ifndef ANYBF16_NO_F64

// These give any NaN for a NaN.

#define ANYBF16_C_UNARY(name) \
  ANYBF16_LANE double name##_f64(double x) { return name(x); }
#define ANYBF16_C_BINARY(name) \
  ANYBF16_LANE double name##_f64(double a, double b) { return name(a, b); }
// clang-format off
ANYBF16_C_UNARY(ceil) ANYBF16_C_UNARY(floor) ANYBF16_C_UNARY(trunc) ANYBF16_C_UNARY(rint)
ANYBF16_C_UNARY(round) ANYBF16_C_UNARY(sqrt) ANYBF16_C_UNARY(cbrt) ANYBF16_C_UNARY(exp)
ANYBF16_C_UNARY(exp2) ANYBF16_C_UNARY(exp10) ANYBF16_C_UNARY(expm1) ANYBF16_C_UNARY(log)
ANYBF16_C_UNARY(log2) ANYBF16_C_UNARY(log10) ANYBF16_C_UNARY(log1p) ANYBF16_C_UNARY(sin)
ANYBF16_C_UNARY(cos) ANYBF16_C_UNARY(tan) ANYBF16_C_UNARY(asin) ANYBF16_C_UNARY(acos)
ANYBF16_C_UNARY(atan) ANYBF16_C_UNARY(sinh) ANYBF16_C_UNARY(cosh) ANYBF16_C_UNARY(tanh)
ANYBF16_C_UNARY(asinh) ANYBF16_C_UNARY(acosh) ANYBF16_C_UNARY(atanh) ANYBF16_C_UNARY(erf)
ANYBF16_C_UNARY(erfc) ANYBF16_C_BINARY(fmod) ANYBF16_C_BINARY(remainder) ANYBF16_C_BINARY(copysign)
ANYBF16_C_BINARY(nextafter) ANYBF16_C_BINARY(pow) ANYBF16_C_BINARY(atan2) ANYBF16_C_BINARY(hypot)

ANYBF16_LANE double abs_f64(double x) { return fabs(x); }
// clang-format on
ANYBF16_LANE double negative_f64(double x) { return -x; }
ANYBF16_LANE double add_f64(double a, double b) { return a + b; }
ANYBF16_LANE double subtract_f64(double a, double b) { return a - b; }
ANYBF16_LANE double multiply_f64(double a, double b) { return a * b; }
ANYBF16_LANE double divide_f64(double a, double b) { return a / b; }
ANYBF16_LANE double fma_f64(double a, double b, double c) { return fma(a, b, c); }
ANYBF16_LANE double reciprocal_f64(double x) { return 1 / x; }
ANYBF16_LANE double rsqrt_f64(double x) { return 1 / sqrt(x); }

ANYBF16_LANE double maximum_f64(double a, double b) {
  return a > b || isnan(a) || (a == b && signbit(b)) ? a : b;
}
ANYBF16_LANE double minimum_f64(double a, double b) { return -maximum_f64(-a, -b); }
ANYBF16_LANE double fmax_f64(double a, double b) {
  return isnan(a) ? b : isnan(b) ? a : maximum_f64(a, b);
}
ANYBF16_LANE double fmin_f64(double a, double b) { return -fmax_f64(-a, -b); }

ANYBF16_LANE double sigmoid_f64(double x) {
  return x < 0 ? exp(x) / (1 + exp(x)) : 1 / (1 + exp(-x));
}
ANYBF16_LANE double softplus_f64(double x) { return maximum_f64(x, 0) + log1p(exp(-fabs(x))); }

// x * gate, with the limit zero where the gate has closed on -infinity.
ANYBF16_LANE double gated_f64(double x, double gate) { return gate == 0 ? -0.0 : x * gate; }
ANYBF16_LANE double silu_f64(double x) { return gated_f64(x, sigmoid_f64(x)); }
ANYBF16_LANE double gelu_f64(double x) { return gated_f64(x, erfc(-x * M_SQRT1_2) / 2); }
ANYBF16_LANE double gelu_tanh_f64(double x) {
  return gated_f64(x, sigmoid_f64(2 * M_SQRT1_2 * M_2_SQRTPI * (x + 0.044715 * x * x * x)));
}

#endif  // ANYBF16_NO_F64
#endif  // ANYBF16_CORE_WIDE_FUNCTIONS_H
