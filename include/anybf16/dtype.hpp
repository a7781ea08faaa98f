#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace anybf16 {

/// The element type of a tensor. A boolean is one byte that holds 0 or 1.
enum class DType : std::uint8_t {
  bf16,
  f16,
  f32,
  f64,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  boolean
};

inline constexpr std::array all_dtypes = {
    DType::bf16, DType::f16, DType::f32, DType::f64, DType::i8,  DType::i16,    DType::i32,
    DType::i64,  DType::u8,  DType::u16, DType::u32, DType::u64, DType::boolean};

/// Bytes per element.
constexpr int size_of(DType dtype) {
  constexpr std::array sizes = {2, 2, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 1};
  return sizes[static_cast<std::size_t>(dtype)];
}

/// The name that NumPy uses, such as "bfloat16".
constexpr std::string_view name_of(DType dtype) {
  constexpr std::array<std::string_view, all_dtypes.size()> names = {
      "bfloat16", "float16", "float32", "float64", "int8",   "int16", "int32",
      "int64",    "uint8",   "uint16",  "uint32",  "uint64", "bool"};
  return names[static_cast<std::size_t>(dtype)];
}

constexpr std::optional<DType> dtype_named(std::string_view name) {
  for (const DType dtype : all_dtypes) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

constexpr bool is_float(DType dtype) { return dtype <= DType::f64; }
constexpr bool is_integer(DType dtype) { return !is_float(dtype) && dtype != DType::boolean; }
constexpr bool is_unsigned(DType dtype) { return dtype >= DType::u8 && dtype <= DType::u64; }

}  // namespace anybf16
