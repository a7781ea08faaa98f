// Every element function, one row each. Scalar overloads, array functions, bindings and tables all
// follow from these rows.
#ifndef ANYBF16_LANES_FUNCTION_LIST_H
#define ANYBF16_LANES_FUNCTION_LIST_H

// clang-format off

// Functions whose result fits the format of their argument. `name_f32` therefore serves bf16 too,
// and there is no `name_bf16`: round_bf16 is the rounding to bf16, not the function `round`.
#define ANYBF16_EXACT_UNARY_FUNCTIONS(X) \
  X(abs)                                 \
  X(negative)                            \
  X(ceil)                                \
  X(floor)                               \
  X(trunc)                               \
  X(rint)                                \
  X(round)

// In the next two lists `name_f32` is within 2 ulp, and `name_bf16` is correctly rounded for bf16
// arguments.
#define ANYBF16_ROUNDED_UNARY_FUNCTIONS(X) \
  X(reciprocal)                            \
  X(sqrt)                                  \
  X(rsqrt)                                 \
  X(cbrt)                                  \
  X(exp)                                   \
  X(exp2)                                  \
  X(exp10)                                 \
  X(expm1)                                 \
  X(log)                                   \
  X(log2)                                  \
  X(log10)                                 \
  X(log1p)                                 \
  X(sin)                                   \
  X(cos)                                   \
  X(tan)                                   \
  X(asin)                                  \
  X(acos)                                  \
  X(atan)                                  \
  X(sinh)                                  \
  X(cosh)                                  \
  X(tanh)                                  \
  X(asinh)                                 \
  X(acosh)                                 \
  X(atanh)                                 \
  X(erf)                                   \
  X(erfc)                                  \
  X(sigmoid)                               \
  X(silu)                                  \
  X(gelu)                                  \
  X(gelu_tanh)                             \
  X(softplus)

#define ANYBF16_UNARY_FUNCTIONS(X) \
  ANYBF16_EXACT_UNARY_FUNCTIONS(X) \
  ANYBF16_ROUNDED_UNARY_FUNCTIONS(X)

#define ANYBF16_BINARY_FUNCTIONS(X) \
  X(add)                            \
  X(subtract)                       \
  X(multiply)                       \
  X(divide)                         \
  X(fmod)                           \
  X(remainder)                      \
  X(copysign)                       \
  X(nextafter)                      \
  X(minimum)                        \
  X(maximum)                        \
  X(fmin)                           \
  X(fmax)                           \
  X(pow)                            \
  X(atan2)                          \
  X(hypot)

// clang-format on

#endif  // ANYBF16_LANES_FUNCTION_LIST_H
