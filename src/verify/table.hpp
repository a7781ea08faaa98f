#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "anybf16/verify.hpp"

namespace anybf16::verify {

/// A flat array of one dtype, read and written as bits.
class Column {
 public:
  Column(DType dtype, std::size_t size) : width_(size_of(dtype)), bytes_(size * width_) {}

  [[nodiscard]] const void* data() const { return bytes_.data(); }
  [[nodiscard]] void* data() { return bytes_.data(); }

  /// `Bits` must be the unsigned integer as wide as the dtype.
  template <class Bits>
  [[nodiscard]] Bits* at(std::size_t index) {
    return static_cast<Bits*>(data()) + index;
  }

  [[nodiscard]] std::span<const std::byte> bytes(std::size_t first, std::size_t count) const {
    return std::span(bytes_).subspan(first * width_, count * width_);
  }

  [[nodiscard]] std::uint64_t get(std::size_t index) const {
    switch (width_) {
      case 1: return static_cast<const std::uint8_t*>(data())[index];
      case 2: return static_cast<const std::uint16_t*>(data())[index];
      case 4: return static_cast<const std::uint32_t*>(data())[index];
      default: return static_cast<const std::uint64_t*>(data())[index];
    }
  }

  void set(std::size_t index, std::uint64_t bits) {
    switch (width_) {
      case 1: *at<std::uint8_t>(index) = bits; break;
      case 2: *at<std::uint16_t>(index) = bits; break;
      case 4: *at<std::uint32_t>(index) = bits; break;
      default: *at<std::uint64_t>(index) = bits;
    }
  }

 private:
  std::size_t width_;
  std::vector<std::byte> bytes_;
};

/// Inputs of one check with their right results.
struct Table {
  Table(const Check& check, std::size_t size)
      : check(check),
        size(size),
        expected(check.result, size),
        alternative(check.result, has_alternative() ? size : 0) {
    for (const DType dtype : check.operands) operands.emplace_back(dtype, size);
  }

  [[nodiscard]] bool has_alternative() const { return check.rounding == "stochastic"; }

  Check check;
  std::size_t size;
  std::vector<Column> operands;
  Column expected;
  Column alternative;  ///< The upper neighbour, which a stochastic cast may return instead.
};

}  // namespace anybf16::verify
