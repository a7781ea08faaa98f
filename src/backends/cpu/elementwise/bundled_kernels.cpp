// The costly functions of f32, looped over arrays a bundle of vectors at a time.
#include <algorithm>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/runtime/target.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/bundled_kernels.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/bundles-inl.h"
#include "backends/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<float> df;
constexpr std::int64_t width = lanes_of<decltype(df)>;
constexpr std::int64_t bundle_width = bundles::bundle_vectors * width;

HWY_INLINE bundles::f32 load_bundle(const float* from) {
  bundles::f32 x;
  HWY_UNROLL(4)
  for (int v = 0; v < bundles::bundle_vectors; ++v) x.parts[v] = hn::LoadU(df, from + v * width);
  return x;
}

/// `call.count` is a multiple of `bundle_width`.
template <auto function, std::size_t... k>
void map_whole(const ElementCall& call) {
  const ElementCall c = call;  // A copy that the stores cannot alias.
  for (std::int64_t i = 0; i < c.count; i += bundle_width) {
    const bundles::f32 y = function(load_bundle(static_cast<const float*>(c.in[k]) + i)...);
    HWY_UNROLL(4)
    for (int v = 0; v < bundles::bundle_vectors; ++v)
      hn::StoreU(y.parts[v].raw, df, static_cast<float*>(c.out) + i + v * width);
  }
}

/// Runs `whole` on the whole bundles, and again on a padded copy of the rest.
HWY_NOINLINE void map_any(ElementKernel whole, int arity, const ElementCall& call) {
  const std::int64_t rest = call.count % bundle_width;
  const std::int64_t done = call.count - rest;
  whole({.in = {call.in[0], call.in[1]}, .out = call.out, .count = done});
  if (rest == 0) return;
  float padded[2][bundle_width] = {};
  for (int k = 0; k < arity; ++k)
    std::copy_n(static_cast<const float*>(call.in[k]) + done, rest, padded[k]);
  whole({.in = {padded[0], padded[1]}, .out = padded[0], .count = bundle_width});
  std::copy_n(padded[0], rest, static_cast<float*>(call.out) + done);
}

template <auto function, std::size_t... k>
void map(const ElementCall& call) {
  map_any(map_whole<function, k...>, sizeof...(k), call);
}

}  // namespace

ElementKernel find_bundled(Op op) {
  switch (op) {
#define ANYBF16_UNARY(name)                                                      \
  case Op::name:                                                                 \
    if constexpr (is_costly_unary(Op::name)) return map<bundles::name##_f32, 0>; \
    return nullptr;
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
#undef ANYBF16_UNARY
    case Op::pow: return map<bundles::pow_f32, 0, 1>;
    default: return nullptr;
  }
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

ElementKernel find_bundled_kernel(const ElementKey& key) {
  static const auto find = ANYBF16_FOR_ACTIVE_TARGET(find_bundled);
  return key.operand == DType::f32 ? find(key.op) : nullptr;
}

}  // namespace anybf16::cpu
#endif
