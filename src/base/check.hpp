// Throwing errors with formatted messages.
#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <concepts>
#include <exception>
#include <string>
#include <utility>

#include "anybf16/error.hpp"
#include "anybf16/interrupt.hpp"
#include "anybf16/tensor.hpp"

namespace anybf16 {

[[noreturn]] void throw_formatted(fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw_formatted(format.get(), fmt::make_format_args(args...));
}

/// Nothing is formatted unless the check fails, so it is cheap to pass tensors and shapes.
template <class... Args>
void require(bool holds, fmt::format_string<Args...> format, Args&&... args) {
  if (!holds) [[unlikely]] {
    fail(format, std::forward<Args>(args)...);
  }
}

/// Runs `work`, and puts the result of `place()` in front of any error's message.
template <class Place, class Work>
decltype(auto) with_context(const Place& place, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    fail("{}: {}", place(), error.what());
  }
}

/// `text` in quotes, with control characters and invalid UTF-8 escaped. For names from files.
inline std::string quote(std::string_view text) { return fmt::format("{:?}", text); }

/// Like `quote`, without the quotes.
inline std::string printable(std::string_view text) {
  const std::string quoted = quote(text);
  return quoted.substr(1, quoted.size() - 2);
}

inline std::string_view format_as(DType dtype) { return name_of(dtype); }

}  // namespace anybf16

template <>
struct fmt::is_range<anybf16::Dims, char> : std::false_type {};

template <class T>
  requires std::same_as<T, anybf16::Dims> || std::same_as<T, anybf16::Tensor>
struct fmt::formatter<T> : fmt::formatter<std::string> {
  auto format(const T& value, format_context& context) const {
    return formatter<std::string>::format(anybf16::to_string(value), context);
  }
};
