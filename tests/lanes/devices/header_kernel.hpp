// One element of any operation, through the public C++ headers. For host, CUDA and SYCL code.
#pragma once

#include <cstdint>

#include "anybf16/bfloat16_math.hpp"
#include "serve.hpp"

namespace lanes_test {

using anybf16::bfloat16;
using anybf16::Rounding;

ANYBF16_HOST_DEVICE inline bfloat16 cast_from(int type, std::uint64_t x, Rounding mode,
                                              std::uint32_t random) {
  // The default mode has a constructor of its own.
  const auto from = [=](auto value) {
    return mode == Rounding::nearest_even ? bfloat16(value) : bfloat16(value, mode, random);
  };
  switch (type) {
    case type_f16: return bfloat16::from_f16_bits(x, mode, random);
    case type_f32: return from(anybf16::lanes::as_f32(x));
    case type_f64: return from(__builtin_bit_cast(double, x));
    case type_i8: return from(static_cast<std::int8_t>(x));
    case type_i16: return from(static_cast<std::int16_t>(x));
    case type_i32: return from(static_cast<std::int32_t>(x));
    case type_i64: return from(static_cast<std::int64_t>(x));
    case type_u8: return from(static_cast<std::uint8_t>(x));
    case type_u16: return from(static_cast<std::uint16_t>(x));
    case type_u32: return from(static_cast<std::uint32_t>(x));
    default: return from(x);
  }
}

ANYBF16_HOST_DEVICE inline std::uint64_t cast_to(int type, bfloat16 x, Rounding mode,
                                                 std::uint32_t random) {
  switch (type) {
    case type_f16: return x.to_f16_bits(mode, random);
    case type_f32: return anybf16::lanes::as_u32(static_cast<float>(x));
    case type_f64: return __builtin_bit_cast(std::uint64_t, static_cast<double>(x));
    case type_i8: return static_cast<std::uint8_t>(x.to_integer<std::int8_t>(mode, random));
    case type_i16: return x.to_integer<std::int16_t>(mode, random);
    case type_i32: return x.to_integer<std::int32_t>(mode, random);
    case type_i64: return x.to_integer<std::int64_t>(mode, random);
    case type_u8: return x.to_integer<std::uint8_t>(mode, random);
    case type_u16: return x.to_integer<std::uint16_t>(mode, random);
    case type_u32: return x.to_integer<std::uint32_t>(mode, random);
    default: return x.to_integer<std::uint64_t>(mode, random);
  }
}

ANYBF16_HOST_DEVICE inline float evaluate_f32(int function, float a, float b) {
#define ANYBF16_UNARY(name) \
  case function_##name: return anybf16::lanes::name##_f32(a);
#define ANYBF16_BINARY(name) \
  case function_##name: return anybf16::lanes::name##_f32(a, b);
  switch (function) {
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
    default: return 0;
  }
#undef ANYBF16_UNARY
#undef ANYBF16_BINARY
}

ANYBF16_HOST_DEVICE inline std::uint64_t evaluate_bf16(int function, Operands operands) {
  const auto a = bfloat16::from_bits(operands.a);
  const auto b = bfloat16::from_bits(operands.b);
  int exponent = 0;
  bfloat16 integral{};
#define ANYBF16_UNARY(name) \
  case function_##name: return anybf16::name(a).bits();
#define ANYBF16_BINARY(name) \
  case function_##name: return anybf16::name(a, b).bits();
  switch (function) {
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
    case function_fma: return fma(a, b, bfloat16::from_bits(operands.c)).bits();
    case function_ldexp: return ldexp(a, static_cast<int>(operands.b)).bits();
    case function_frexp_fraction: return frexp(a, &exponent).bits();
    case function_frexp_exponent: frexp(a, &exponent); return exponent;
    case function_modf_fraction: return modf(a, &integral).bits();
    case function_isnan: return isnan(a);
    case function_isinf: return isinf(a);
    case function_isfinite: return isfinite(a);
    case function_signbit: return signbit(a);
    case function_equal: return a == b;
    case function_not_equal: return a != b;
    case function_less: return a < b;
    case function_less_equal: return a <= b;
    case function_greater: return a > b;
    case function_greater_equal: return a >= b;
    default: return 0;
  }
#undef ANYBF16_UNARY
#undef ANYBF16_BINARY
}

/// Only as many low bits of the result count as its type has.
ANYBF16_HOST_DEVICE inline std::uint64_t evaluate(Operation operation, Operands x,
                                                  std::uint64_t index) {
  using anybf16::lanes::as_f32;
  if (operation.function == function_cast) {
    const auto mode = static_cast<Rounding>(operation.mode);
    const std::uint32_t random =
        mode == Rounding::stochastic
            ? anybf16::random_bits(ANYBF16_TEST_SEED, ANYBF16_TEST_FIRST_INDEX + index)
            : 0;
    return operation.to == type_bf16
               ? cast_from(operation.from, x.a, mode, random).bits()
               : cast_to(operation.to, bfloat16::from_bits(x.a), mode, random);
  }
  if (operation.from == type_bf16) return evaluate_bf16(operation.function, x);
  return anybf16::lanes::as_u32(evaluate_f32(operation.function, as_f32(x.a), as_f32(x.b)));
}

inline void evaluate_all(Operation operation, std::span<const Operands> operands,
                         std::span<std::uint64_t> results) {
  for (std::size_t i = 0; i < operands.size(); ++i)
    results[i] = evaluate(operation, operands[i], i);
}

}  // namespace lanes_test
