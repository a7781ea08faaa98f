#include "core/element.hpp"

#include <cstring>

#include "anybf16/lanes/scalar.hpp"
#include "base/float_environment.hpp"

namespace anybf16 {

static_assert(std::endian::native == std::endian::little);

std::uint64_t encode(double value, DType dtype) {
  const DefaultFloatEnvironment environment;
  if (is_narrow_float(dtype)) {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const float odd = lanes::odd_from_f64(bits >> 32, static_cast<std::uint32_t>(bits));
    return dtype == DType::f16 ? lanes::f32_to_f16(odd)
                               : lanes::as_u32(lanes::round_bf16(odd)) >> 16;
  }
  return visit_builtin(dtype, [&]<class T>(T) {
    const T element = convert<T>(value);
    std::uint64_t bits = 0;
    std::memcpy(&bits, &element, sizeof element);
    return bits;
  });
}

}  // namespace anybf16
