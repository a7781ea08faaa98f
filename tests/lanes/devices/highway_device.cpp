// The lane code on the Highway target that the first argument names.

#include <algorithm>
#include <array>
#include <string_view>

#include "header_kernel.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "highway_device.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE::lanes {
namespace {

using lanes_test::Operands;

f32 from_bf16(u32 bits) { return as_f32(bits << 16); }
u32 to_bf16(f32 x) { return as_u32(x) >> 16; }
u32 to_flag(mask condition) { return select(condition, 1u, 0u); }

u32 evaluate_f32(int function, f32 a, f32 b) {
#define ANYBF16_UNARY(name) \
  case function_##name: return as_u32(name##_f32(a));
#define ANYBF16_BINARY(name) \
  case function_##name: return as_u32(name##_f32(a, b));
  switch (function) {
    ANYBF16_EXACT_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
    default: return 0u;
  }
#undef ANYBF16_UNARY
#undef ANYBF16_BINARY
}

u32 evaluate_bf16(int function, f32 a, u32 second, f32 c) {
  const f32 b = from_bf16(second);
#define ANYBF16_UNARY(name) \
  case function_##name: return to_bf16(name##_bf16(a));
#define ANYBF16_BINARY(name) \
  case function_##name: return to_bf16(name##_bf16(a, b));
  switch (function) {
    ANYBF16_ROUNDED_UNARY_FUNCTIONS(ANYBF16_UNARY)
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
    case function_fma: return to_bf16(fma_bf16(a, b, c));
    case function_ldexp: return to_bf16(ldexp_bf16(a, as_i32(second)));
    case function_frexp_fraction: return to_bf16(frexp_fraction_bf16(a));
    case function_frexp_exponent: return as_u32(frexp_exponent_bf16(a));
    case function_modf_fraction: return to_bf16(modf_fraction_bf16(a));
    case function_isnan: return to_flag(is_nan(a));
    case function_isinf: return to_flag(is_infinite(a));
    case function_isfinite: return to_flag(is_finite(a));
    case function_signbit: return to_flag(is_negative(a));
    case function_equal: return to_flag(is_equal(a, b));
    case function_not_equal: return to_flag(!is_equal(a, b));
    case function_less: return to_flag(is_less(a, b));
    case function_less_equal: return to_flag(is_less_equal(a, b));
    case function_greater: return to_flag(is_less(b, a));
    case function_greater_equal: return to_flag(is_less_equal(b, a));
    default: return evaluate_f32(function, a, b) >> 16;
  }
#undef ANYBF16_UNARY
#undef ANYBF16_BINARY
}

f32 odd_from(int type, u32 high, u32 low) {
  switch (type) {
    case type_f16: return f16_to_f32(low);
    case type_f32: return as_f32(low);
    case type_f64: return odd_from_f64(high, low);
    case type_u64: return odd_from_u64(high, low);
    default: return odd_from_i64(high, low);
  }
}

/// Lane code has no types but f16 to convert to, so any other result is still a bf16.
u32 cast(Operation operation, u32 high, u32 low, u32 random) {
  const int mode = operation.mode;
  if (operation.to == type_bf16) {
    const f32 odd = odd_from(operation.from, high, low);
    return to_bf16(mode == mode_nearest_even ? round_bf16(odd) : round_bf16_as(odd, mode, random));
  }
  if (operation.to == type_f16) return f32_to_f16_as(from_bf16(low), mode, random);
  return operation.to < type_i8 ? low : to_bf16(round_integral_as(from_bf16(low), mode, random));
}

using Words = std::array<std::uint32_t, hn::MaxLanes(Tag<float>())>;

u32 load(const Words& words) { return hn::LoadU(Tag<std::uint32_t>(), words.data()); }

void evaluate_all(Operation operation, std::span<const Operands> operands,
                  std::span<std::uint64_t> results) {
  const bool unfinished =
      operation.function == function_cast && operation.to != type_bf16 && operation.to != type_f16;
  for (std::size_t first = 0; first < operands.size(); first += Words().size()) {
    const std::size_t count = std::min(Words().size(), operands.size() - first);
    Words a{}, a_high{}, b{}, c{}, index{}, index_high{}, out{};
    for (std::size_t i = 0; i < count; ++i) {
      a[i] = operands[first + i].a;
      a_high[i] = operands[first + i].a >> 32;
      b[i] = operands[first + i].b;
      c[i] = operands[first + i].c;
      index[i] = ANYBF16_TEST_FIRST_INDEX + first + i;
      index_high[i] = (ANYBF16_TEST_FIRST_INDEX + first + i) >> 32;
    }
    u32 result;
    if (operation.function == function_cast) {
      const u32 random =
          random_bits(std::uint32_t{ANYBF16_TEST_SEED >> 32},
                      static_cast<std::uint32_t>(ANYBF16_TEST_SEED), load(index_high), load(index));
      result = cast(operation, load(a_high), load(a), random);
    } else if (operation.from == type_bf16) {
      result = evaluate_bf16(operation.function, from_bf16(load(a)), load(b), from_bf16(load(c)));
    } else {
      result = evaluate_f32(operation.function, as_f32(load(a)), as_f32(load(b)));
    }
    hn::StoreU(result.raw, Tag<std::uint32_t>(), out.data());
    for (std::size_t i = 0; i < count; ++i) {
      results[first + i] = unfinished
                               ? lanes_test::cast_to(operation.to, bfloat16::from_bits(out[i]),
                                                     Rounding::toward_zero, 0)
                               : out[i];
    }
  }
}

}  // namespace
}  // namespace anybf16::cpu::HWY_NAMESPACE::lanes
HWY_AFTER_NAMESPACE();

#if HWY_ONCE

// Choosing by name needs none of Highway's library, so a cross build needs only its headers.
int main(int argc, char** argv) {
  const std::string_view target = argc > 1 ? argv[1] : "";
#define ANYBF16_SERVE(name, supported)                                            \
  if (target == #name && (supported)) {                                           \
    return lanes_test::serve(false, anybf16::cpu::N_##name::lanes::evaluate_all); \
  }
#if HWY_TARGETS & HWY_AVX3
  ANYBF16_SERVE(AVX3, __builtin_cpu_supports("x86-64-v4"))
#endif
#if HWY_TARGETS & HWY_AVX2
  ANYBF16_SERVE(AVX2, __builtin_cpu_supports("x86-64-v3"))
#endif
#if HWY_TARGETS & HWY_NEON_WITHOUT_AES
  ANYBF16_SERVE(NEON_WITHOUT_AES, true)
#endif
#if HWY_TARGETS & HWY_EMU128
  ANYBF16_SERVE(EMU128, true)
#endif
  return lanes_test::decline();
}

#endif
