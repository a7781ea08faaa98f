// Inline PTX, as the PTX ISA describes it. This shares no code with the lane code.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kernel.hpp"

namespace stand_in {
namespace {

constexpr unsigned short ptx_nan = 0x7fff;

double from_bf16(unsigned short x) { return std::bit_cast<float>(std::uint32_t{x} << 16); }

/// To nearest even. bf16 has 8 bits of precision, and its least step is 2^-133.
unsigned short to_bf16(double x) {
  if (std::isnan(x)) return ptx_nan;
  if (std::isfinite(x) && x != 0) {
    const int step = std::max(std::ilogb(x) - 7, -133);
    x = std::scalbn(std::nearbyint(std::scalbn(x, -step)), step);
  }
  return std::bit_cast<std::uint32_t>(static_cast<float>(x)) >> 16;
}

}  // namespace

void add_f16(unsigned short& result, unsigned short a, unsigned short b) {
  const _Float16 sum = std::bit_cast<_Float16>(a) + std::bit_cast<_Float16>(b);
  result = std::isnan(static_cast<float>(sum)) ? ptx_nan : std::bit_cast<unsigned short>(sum);
}

void cvt_rn_bf16_f32(unsigned short& result, float x) { result = to_bf16(x); }

void fma_rn_bf16(unsigned short& result, unsigned short a, unsigned short b, unsigned short c) {
  const double product = from_bf16(a) * from_bf16(b);
  const double addend = from_bf16(c);
  double sum = product + addend;
  // The product is exact. An inexact sum is rounded to odd, so that it cannot land on a tie.
  const double part = sum - product;
  const double lost = (product - (sum - part)) + (addend - part);
  if (std::isfinite(sum) && lost != 0 && std::bit_cast<std::uint64_t>(sum) % 2 == 0)
    sum = std::nextafter(sum, lost * INFINITY);
  result = to_bf16(sum);
}

}  // namespace stand_in
