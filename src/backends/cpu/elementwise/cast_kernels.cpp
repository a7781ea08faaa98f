// Casts to the built-in types, as plain loops. Those from the common types, or to f32, are compiled
// for each target, and the rest once.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/element.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/cast_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

/// A stored bf16, which is the high half of an f32.
enum class Bf16 : std::uint16_t {};

template <class T>
auto value_of(T stored) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return std::bit_cast<float>(static_cast<std::uint32_t>(stored) << 16);
  } else {
    return stored;
  }
}

template <class To, class From>
void cast(const ElementCall& call) {
  const auto* in = static_cast<const From*>(call.in[0]);
  auto* out = static_cast<To*>(call.out);
  const std::int64_t count = call.count;
  if constexpr (std::is_same_v<To, double> && std::is_same_v<From, Bf16>) {
    // Keeping a NaN's bits costs more than the conversion, and NaNs are rare.
    std::uint16_t greatest = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      greatest = std::max<std::uint16_t>(greatest, static_cast<std::uint16_t>(in[i]) & 0x7fff);
    }
    if (!std::isnan(value_of(Bf16{greatest}))) {
      for (std::int64_t i = 0; i < count; ++i) out[i] = value_of(in[i]);
      return;
    }
  }
  for (std::int64_t i = 0; i < count; ++i) out[i] = convert<To>(value_of(in[i]));
}

template <class From>
ElementKernel cast_from(DType to) {
  return visit_builtin(to, []<class To>(To) -> ElementKernel { return cast<To, From>; });
}

}  // namespace

ElementKernel find_common_cast(DType from, DType to) {
  if (from == DType::bf16) return cast_from<Bf16>(to);
  if (from == DType::f32) return cast_from<float>(to);
  if (from == DType::f64) return cast_from<double>(to);
  if (from == DType::i32) return cast_from<std::int32_t>(to);
  if (from == DType::i64) return cast_from<std::int64_t>(to);
  if (to != DType::f32) return nullptr;
  return visit_builtin(from, []<class From>(From) -> ElementKernel { return cast<float, From>; });
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

ElementKernel find_cast_kernel(DType from, DType to) {
  static const auto find = ANYBF16_FOR_ACTIVE_TARGET(find_common_cast);
  if (const ElementKernel kernel = find(from, to)) return kernel;
  return visit_builtin(from, [&]<class From>(From) { return HWY_NAMESPACE::cast_from<From>(to); });
}

}  // namespace anybf16::cpu
#endif
