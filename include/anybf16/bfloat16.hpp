// The number type. bfloat16_math.hpp has its functions and bfloat16_text.hpp its text forms.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <type_traits>
#include <typeindex>  // The smallest header that declares std::hash.

#include "anybf16/lanes/scalar.hpp"
#include "anybf16/rounding.hpp"

namespace anybf16 {

/// Marks another library's bfloat16, with the same 16 bits. Converting either way copies them.
template <class T>
struct ForeignBfloat16 : std::false_type {};

#ifdef __STDCPP_BFLOAT16_T__
template <>
struct ForeignBfloat16<decltype(0.0bf16)> : std::true_type {};  // std::bfloat16_t
#endif

namespace detail {

template <class T>
concept Foreign = ForeignBfloat16<T>::value;

template <class T>
concept Number = std::is_arithmetic_v<T> && !Foreign<T>;

/// `value` rounded to odd in f32, from where one more rounding to bf16 is right in every mode.
template <Number T>
ANYBF16_HOST_DEVICE constexpr float odd_from(T value) {
  if constexpr (sizeof(T) <= (std::is_floating_point_v<T> ? 4 : 2)) {
    return static_cast<float>(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    const auto nearest = static_cast<double>(value);
    auto bits = __builtin_bit_cast(std::uint64_t, nearest);
    if constexpr (sizeof(T) > 8) {
      // To odd in double first: back toward zero if need be, then set the last bit.
      const bool above = nearest < value;
      const bool below = nearest > value;
      if (above || below) bits = (bits - (value < 0 ? above : below)) | 1;
    }
    return lanes::odd_from_f64(static_cast<lanes::u32>(bits >> 32), static_cast<lanes::u32>(bits));
  } else if constexpr (sizeof(T) <= 8) {
    const auto bits = static_cast<std::uint64_t>(value);
    const auto high = static_cast<lanes::u32>(bits >> 32);
    const auto low = static_cast<lanes::u32>(bits);
    return std::is_signed_v<T> ? lanes::odd_from_i64(high, low) : lanes::odd_from_u64(high, low);
  } else {
    // A 128-bit integer sheds 32 bits at a time, keeping in its last bit whether any was set.
    using Word = std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>;
    if (static_cast<Word>(value) == value) return odd_from(static_cast<Word>(value));
    return odd_from<T>((value >> 32) | (static_cast<lanes::u32>(value) != 0)) * 0x1p32f;
  }
}

/// An integral `value` as an Integer: the nearest one if it is out of range, and 0 for NaN.
template <class Integer>
ANYBF16_HOST_DEVICE constexpr Integer saturate(float value) {
  constexpr int digits = std::numeric_limits<Integer>::digits;
  constexpr Integer top_bit = Integer{1} << (digits - 1);
  constexpr Integer largest = top_bit - 1 + top_bit;
  const float limit = lanes::as_f32(lanes::u32{127 + digits} << 23);
  if (lanes::is_nan(value)) return 0;
  if (value >= limit) return largest;
  if (value <= (std::is_signed_v<Integer> ? -limit : 0.0f)) return static_cast<Integer>(~largest);
  return static_cast<Integer>(value);
}

}  // namespace detail

/// A 16-bit floating-point number with the range of a float and 8 bits of precision.
///
/// Every conversion and operation rounds once, to nearest even unless a mode is named. Conversions
/// are explicit both ways, so that an expression never changes precision unnoticed.
class bfloat16 {
 public:
  /// Uninitialised, like a float; `bfloat16{}` is +0.
  bfloat16() = default;

  template <detail::Number T>
  ANYBF16_HOST_DEVICE constexpr explicit bfloat16(T value)
      : bfloat16(from_lane(lanes::round_bf16(detail::odd_from(value)))) {}

  /// Only Rounding::stochastic reads `random`, which should come from random_bits.
  template <detail::Number T>
  ANYBF16_HOST_DEVICE constexpr bfloat16(T value, Rounding mode, std::uint32_t random = 0)
      : bfloat16(from_lane(
            lanes::round_bf16_as(detail::odd_from(value), static_cast<int>(mode), random))) {}

  template <detail::Foreign T>
  ANYBF16_HOST_DEVICE constexpr explicit bfloat16(T value)
      : bits_(__builtin_bit_cast(std::uint16_t, value)) {}

  ANYBF16_HOST_DEVICE static constexpr bfloat16 from_bits(std::uint16_t bits) {
    return __builtin_bit_cast(bfloat16, bits);
  }
  ANYBF16_HOST_DEVICE constexpr std::uint16_t bits() const { return bits_; }

  /// The form that lane code works on: a float whose low 16 bits are zero.
  ANYBF16_HOST_DEVICE static constexpr bfloat16 from_lane(float lane) {
    return from_bits(static_cast<std::uint16_t>(lanes::as_u32(lane) >> 16));
  }
  ANYBF16_HOST_DEVICE constexpr float lane() const {
    return lanes::as_f32(lanes::u32{bits_} << 16);
  }

  /// From and to the bits of an IEEE binary16, for which C++20 has no type.
  ANYBF16_HOST_DEVICE static constexpr bfloat16 from_f16_bits(
      std::uint16_t bits, Rounding mode = Rounding::nearest_even, std::uint32_t random = 0) {
    return {lanes::f16_to_f32(bits), mode, random};
  }
  ANYBF16_HOST_DEVICE constexpr std::uint16_t to_f16_bits(Rounding mode = Rounding::nearest_even,
                                                          std::uint32_t random = 0) const {
    return static_cast<std::uint16_t>(lanes::f32_to_f16_as(lane(), static_cast<int>(mode), random));
  }

  /// Saturates, and gives 0 for NaN.
  template <class Integer>
    requires(std::is_integral_v<Integer> && !std::is_same_v<Integer, bool>)
  ANYBF16_HOST_DEVICE constexpr Integer to_integer(Rounding mode = Rounding::toward_zero,
                                                   std::uint32_t random = 0) const {
    return detail::saturate<Integer>(
        lanes::round_integral_as(lane(), static_cast<int>(mode), random));
  }

  template <class T>
    requires(detail::Number<T> || detail::Foreign<T>)
  ANYBF16_HOST_DEVICE constexpr explicit operator T() const {
    if constexpr (detail::Foreign<T>) {
      return __builtin_bit_cast(T, bits_);
    } else if constexpr (std::is_same_v<T, bool>) {
      return !lanes::is_zero(lane());
    } else if constexpr (std::is_integral_v<T>) {
      return to_integer<T>();
    } else if constexpr (sizeof(T) == 2) {
      return __builtin_bit_cast(T, to_f16_bits());
    } else if constexpr (sizeof(T) == 8) {
      return __builtin_bit_cast(T, std::uint64_t{lanes::bf16_to_f64_high(lane())} << 32);
    } else {
      return static_cast<T>(lane());
    }
  }

  ANYBF16_HOST_DEVICE friend constexpr bfloat16 operator+(bfloat16 x) { return x; }
  ANYBF16_HOST_DEVICE friend constexpr bfloat16 operator-(bfloat16 x) {
    return from_lane(lanes::negative_f32(x.lane()));
  }

  // A compiler evaluates float arithmetic exactly as IEEE 754 says, whatever the device does.
  ANYBF16_HOST_DEVICE friend constexpr bfloat16 operator+(bfloat16 a, bfloat16 b) {
    if (__builtin_is_constant_evaluated()) return bfloat16(a.lane() + b.lane());
    return from_lane(lanes::add_bf16(a.lane(), b.lane()));
  }
  ANYBF16_HOST_DEVICE friend constexpr bfloat16 operator-(bfloat16 a, bfloat16 b) { return a + -b; }
  ANYBF16_HOST_DEVICE friend constexpr bfloat16 operator*(bfloat16 a, bfloat16 b) {
    if (__builtin_is_constant_evaluated()) return bfloat16(a.lane() * b.lane());
    return from_lane(lanes::multiply_bf16(a.lane(), b.lane()));
  }
  ANYBF16_HOST_DEVICE friend constexpr bfloat16 operator/(bfloat16 a, bfloat16 b) {
    if (__builtin_is_constant_evaluated()) return bfloat16(a.lane() / b.lane());
    return from_lane(lanes::divide_bf16(a.lane(), b.lane()));
  }

  ANYBF16_HOST_DEVICE constexpr bfloat16& operator+=(bfloat16 x) { return *this = *this + x; }
  ANYBF16_HOST_DEVICE constexpr bfloat16& operator-=(bfloat16 x) { return *this = *this - x; }
  ANYBF16_HOST_DEVICE constexpr bfloat16& operator*=(bfloat16 x) { return *this = *this * x; }
  ANYBF16_HOST_DEVICE constexpr bfloat16& operator/=(bfloat16 x) { return *this = *this / x; }

  // Not <=>, whose result type CUDA device code cannot use.
  ANYBF16_HOST_DEVICE friend constexpr bool operator==(bfloat16 a, bfloat16 b) {
    return lanes::is_equal(a.lane(), b.lane());
  }
  ANYBF16_HOST_DEVICE friend constexpr bool operator<(bfloat16 a, bfloat16 b) {
    return lanes::is_less(a.lane(), b.lane());
  }
  ANYBF16_HOST_DEVICE friend constexpr bool operator<=(bfloat16 a, bfloat16 b) {
    return lanes::is_less_equal(a.lane(), b.lane());
  }
  ANYBF16_HOST_DEVICE friend constexpr bool operator>(bfloat16 a, bfloat16 b) { return b < a; }
  ANYBF16_HOST_DEVICE friend constexpr bool operator>=(bfloat16 a, bfloat16 b) { return b <= a; }

 private:
  std::uint16_t bits_;
};

/// The random bits that stochastic rounding with `seed` uses for the element at `index`.
ANYBF16_HOST_DEVICE constexpr std::uint32_t random_bits(std::uint64_t seed, std::uint64_t index) {
  return lanes::random_bits(static_cast<lanes::u32>(seed >> 32), static_cast<lanes::u32>(seed),
                            static_cast<lanes::u32>(index >> 32), static_cast<lanes::u32>(index));
}

}  // namespace anybf16

/// The range is a float's, so only the members that depend on the precision are restated.
template <>
struct std::numeric_limits<anybf16::bfloat16> : std::numeric_limits<float> {
 private:
  using T = anybf16::bfloat16;

 public:
  static constexpr bool is_iec559 = false;  // IEEE 754 does not list the format.
  static constexpr int digits = 8;
  static constexpr int digits10 = 2;
  static constexpr int max_digits10 = 4;

  ANYBF16_HOST_DEVICE static constexpr T min() noexcept { return T::from_bits(0x0080); }
  ANYBF16_HOST_DEVICE static constexpr T max() noexcept { return T::from_bits(0x7f7f); }
  ANYBF16_HOST_DEVICE static constexpr T lowest() noexcept { return T::from_bits(0xff7f); }
  ANYBF16_HOST_DEVICE static constexpr T epsilon() noexcept { return T::from_bits(0x3c00); }
  ANYBF16_HOST_DEVICE static constexpr T round_error() noexcept { return T::from_bits(0x3f00); }
  ANYBF16_HOST_DEVICE static constexpr T infinity() noexcept { return T::from_bits(0x7f80); }
  ANYBF16_HOST_DEVICE static constexpr T denorm_min() noexcept { return T::from_bits(0x0001); }
  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  ANYBF16_HOST_DEVICE static constexpr T quiet_NaN() noexcept { return T::from_bits(0x7fc0); }
  ANYBF16_HOST_DEVICE static constexpr T signaling_NaN() noexcept { return T::from_bits(0x7fa0); }
  // NOLINTEND(readability-identifier-naming)
};

template <>
struct std::hash<anybf16::bfloat16> {
  // The two zeros are equal, so they must hash alike.
  constexpr std::size_t operator()(anybf16::bfloat16 x) const noexcept { return x ? x.bits() : 0; }
};
