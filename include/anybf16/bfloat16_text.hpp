// bfloat16 as text: parsing, shortest printing, std::format and streams. For host code only.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <compare>
#include <istream>
#include <limits>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <version>

#ifdef __cpp_lib_format
#include <format>
#endif

#include "anybf16/bfloat16.hpp"
#include "anybf16/error.hpp"

namespace anybf16 {
namespace detail {

/// The positive number 0.digits * 10^exponent, with no zero at either end of `digits`. Comparing
/// the members in order therefore compares the numbers.
struct Decimal {
  long long exponent = 0;
  std::string digits;

  auto operator<=>(const Decimal&) const = default;
};

/// `text` must be an unsigned, nonzero number that from_chars accepts.
inline Decimal read_decimal(std::string_view text) {
  const std::size_t mark = std::min(text.find_first_of("eE"), text.size());
  Decimal decimal{.digits = std::string(text.substr(0, mark))};
  const std::size_t point = std::min(decimal.digits.find('.'), mark);
  decimal.digits.erase(point, 1);
  const std::size_t zeros = decimal.digits.find_first_not_of('0');
  decimal.digits.erase(decimal.digits.find_last_not_of('0') + 1).erase(0, zeros);

  // An exponent may have any number of digits. No text is long enough to offset this one.
  constexpr long long huge = 1LL << 56;
  for (const char digit : text.substr(mark)) {
    if (digit >= '0' && digit <= '9') {
      decimal.exponent = std::min(decimal.exponent * 10 + (digit - '0'), huge);
    }
  }
  if (text.find('-', mark) != std::string_view::npos) decimal.exponent = -decimal.exponent;
  decimal.exponent += static_cast<long long>(point) - static_cast<long long>(zeros);
  return decimal;
}

template <class... Format>
std::string print_double(double value, Format... format) {
  std::array<char, 128> text;
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value, format...).ptr};
}

/// Every digit of a positive bfloat16 or tie. The longest has 97.
inline Decimal exact_decimal(double value) {
  return read_decimal(print_double(value, std::chars_format::scientific, 100));
}

inline std::optional<bfloat16> parse_magnitude(std::string_view text) {
  const char* const first = text.data();
  const char* const last = first + text.size();
  double nearest = 0;
  const auto [end, error] = std::from_chars(first, last, nearest);
  if (error == std::errc::invalid_argument || end != last || text.starts_with('-')) return {};
  if (error == std::errc::result_out_of_range) {
    return read_decimal(text).exponent > 0 ? std::numeric_limits<bfloat16>::infinity() : bfloat16{};
  }
  // Rounding to double first matters only if that landed on a tie. Then the digits decide.
  if (lanes::is_near_tie(odd_from(nearest), 0)) {
    const auto side = read_decimal(text) <=> exact_decimal(nearest);
    if (std::is_neq(side))
      return bfloat16(nearest, std::is_gt(side) ? Rounding::up : Rounding::down);
  }
  return bfloat16(nearest);
}

inline std::optional<bfloat16> try_parse(std::string_view text) {
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  const std::optional<bfloat16> magnitude = parse_magnitude(text);
  if (!magnitude || !negative) return magnitude;
  return bfloat16::from_lane(lanes::canonical((-*magnitude).lane()));
}

inline double read_double(const std::string& text) {
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// The decimal with the fewest digits that parses to x, and of those the nearest. It is returned as
/// a double, whose own shortest form has the same digits.
inline double shortest_decimal(bfloat16 x) {
  const auto exact = static_cast<double>(x);
  if (!lanes::is_finite_nonzero(x.lane())) return exact;
  if (exact < 0) return -shortest_decimal(-x);
  for (int precision = 0;; ++precision) {
    // Above a power of two the gap to the next bfloat16 is twice that below, so the decimal above
    // may still parse to x when the nearer one below does not.
    const int unit_exponent = static_cast<int>(exact_decimal(exact).exponent) - 1 - precision;
    const double unit = std::pow(10.0, unit_exponent);
    for (const double value : {exact, exact + unit / 2}) {
      const std::string text = print_double(value, std::chars_format::scientific, precision);
      if (parse_magnitude(text) == x) return read_double(text);
    }
  }
}

}  // namespace detail

/// The bfloat16 nearest to a decimal number such as "-1.5e3", "inf" or "nan", however many digits
/// it has. Throws Error unless the whole text is a number. The locale plays no part.
inline bfloat16 parse(std::string_view text) {
  if (const std::optional<bfloat16> value = detail::try_parse(text)) return *value;
  throw Error("parse: expected a decimal number such as -1.5e3, inf or nan, got \"" +
              std::string(text) + "\"");
}

/// The text with the fewest digits that parses back to x.
inline std::string to_string(bfloat16 x) {
  return detail::print_double(detail::shortest_decimal(x));
}

/// Prints the exact value under the stream's precision and flags, as for a float.
inline std::ostream& operator<<(std::ostream& out, bfloat16 x) {
  return out << static_cast<double>(x);
}

/// Reads a number as `parse` does. On anything else, sets failbit and leaves x alone.
inline std::istream& operator>>(std::istream& in, bfloat16& x) {
  const std::istream::sentry skips_whitespace(in);
  std::string text;
  while (in.good()) {
    const int next = in.peek();
    const bool sign_allowed = text.empty() || text.ends_with('e') || text.ends_with('E');
    const bool belongs =
        std::isalnum(next) || next == '.' || (sign_allowed && (next == '+' || next == '-'));
    if (!belongs) break;
    text += static_cast<char>(in.get());
  }
  if (const std::optional<bfloat16> value = detail::try_parse(text)) {
    x = *value;
  } else {
    in.setstate(std::ios::failbit);
  }
  return in;
}

}  // namespace anybf16

#ifdef __cpp_lib_format
/// Takes a float's format specification. With neither a precision nor a type, it prints the digits
/// of to_string; otherwise it rounds the exact value.
template <>
struct std::formatter<anybf16::bfloat16> : std::formatter<double> {
  constexpr auto parse(std::format_parse_context& context) {
    const auto begin = context.begin();
    const auto end = std::formatter<double>::parse(context);
    std::string_view specification(begin, end);
    // The fill character, which comes before the alignment, may be any of those looked for below.
    const std::size_t alignment = specification.find_last_of("<>^");
    if (alignment != std::string_view::npos) specification.remove_prefix(alignment);
    shortest_ = specification.find_first_of(".aAeEfFgG") == std::string_view::npos;
    return end;
  }

  template <class Context>
  auto format(anybf16::bfloat16 x, Context& context) const {
    const double value = shortest_ ? anybf16::detail::shortest_decimal(x) : static_cast<double>(x);
    return std::formatter<double>::format(value, context);
  }

 private:
  bool shortest_ = true;
};
#endif
