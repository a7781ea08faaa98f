// Single elements on the host: the C++ type of each dtype, and conversions among the built-in ones.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "anybf16/dtype.hpp"

namespace anybf16 {

/// bf16 and f16: the types that are only stored, and are computed on as f32.
constexpr bool is_narrow_float(DType dtype) { return dtype == DType::bf16 || dtype == DType::f16; }

/// The type in which values of `dtype` are summed: f32, f64, i64 or u64.
constexpr DType accumulator_type(DType dtype) {
  if (is_float(dtype)) return dtype == DType::f64 ? DType::f64 : DType::f32;
  return dtype == DType::u64 ? DType::u64 : DType::i64;
}

/// The nearest type that back ends compute on: bf16 or an accumulator type.
constexpr DType arithmetic_type(DType dtype) {
  return dtype == DType::bf16 ? dtype : accumulator_type(dtype);
}

/// Calls `f(T{})`, where T is the unsigned integer type of `size` bytes.
template <class F>
decltype(auto) visit_width(int size, F&& f) {
  switch (size) {
    case 1: return f(std::uint8_t{});
    case 2: return f(std::uint16_t{});
    case 4: return f(std::uint32_t{});
    default: return f(std::uint64_t{});
  }
}

/// Calls `f(T{})`, where T is the C++ type of `dtype`, which must be an accumulator type.
template <class F>
decltype(auto) visit_accumulator(DType dtype, F&& f) {
  switch (dtype) {
    case DType::f32: return f(float{});
    case DType::f64: return f(double{});
    case DType::i64: return f(std::int64_t{});
    default: return f(std::uint64_t{});
  }
}

/// Calls `f(T{})`, where T is the C++ type of `dtype`, which must not be a narrow float.
template <class F>
decltype(auto) visit_builtin(DType dtype, F&& f) {
  switch (dtype) {
    case DType::i8: return f(std::int8_t{});
    case DType::i16: return f(std::int16_t{});
    case DType::i32: return f(std::int32_t{});
    case DType::u8: return f(std::uint8_t{});
    case DType::u16: return f(std::uint16_t{});
    case DType::u32: return f(std::uint32_t{});
    case DType::boolean: return f(bool{});
    default: return visit_accumulator(dtype, f);
  }
}

/// `x`, but the one canonical NaN for any NaN.
template <class T>
constexpr T canonical(T x) {
  return x == x ? x : std::numeric_limits<T>::quiet_NaN();  // NOLINT(misc-redundant-expression)
}

/// Between built-in types. Float to integer truncates, saturates and gives 0 for NaN.
template <class To, class From>
constexpr To convert(From x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (!std::is_floating_point_v<From> || std::is_same_v<To, bool>) {
    return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here.
  } else if constexpr (std::is_integral_v<To>) {
    // Without a branch, so that loops vectorise. `beyond` is the first value that does not fit.
    constexpr From lowest = static_cast<From>(Limits::min());
    constexpr From beyond = static_cast<From>(To{1} << (Limits::digits - 1)) * 2;
    using Wide = std::conditional_t<(sizeof(To) < 4), std::int32_t, To>;
    const From inside = x < beyond ? (x > lowest ? x : lowest) : 0;
    return static_cast<To>(x >= beyond ? Wide{Limits::max()} : static_cast<Wide>(inside));
  } else if constexpr (sizeof(To) > sizeof(From)) {
    // The hardware would set a signalling NaN's quiet bit.
    const std::uint64_t bits = std::bit_cast<std::uint32_t>(x);
    const std::uint64_t nan =
        (bits >> 31 << 63) | (std::uint64_t{0x7ff} << 52) | (bits << 41 >> 12);
    return x == x ? x : std::bit_cast<double>(nan);  // NOLINT(misc-redundant-expression)
  } else {
    return canonical(static_cast<To>(x));
  }
}

/// The bits of `value` rounded to `dtype`, in the low bytes of the result.
std::uint64_t encode(double value, DType dtype);

}  // namespace anybf16
