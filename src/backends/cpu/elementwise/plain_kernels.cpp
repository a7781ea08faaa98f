// Elementwise kernels for f64, integers and booleans, as plain loops that the compiler vectorises
// for each target.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/runtime/target.hpp"
#include "core/element.hpp"
#include "core/primitives.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/elementwise/plain_kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// Their guard lets only the first pass over this file include the functions, for no one target.
namespace anybf16::cpu {
namespace wide {

using i64 = std::int64_t;
using u64 = std::uint64_t;
// NOLINTBEGIN(misc-unused-using-decls): the included file uses them.
using std::isnan, std::signbit;
// The C library's functions, which the rest of this project's namespace would otherwise hide.
using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos,
    ::cosh, ::erf, ::erfc, ::exp, ::exp10, ::exp2, ::expm1, ::floor, ::fma, ::fmod, ::hypot, ::log,
    ::log10, ::log1p, ::log2, ::nextafter, ::pow, ::remainder, ::rint, ::round, ::sin, ::sinh,
    ::sqrt, ::tan, ::tanh, ::trunc;
// NOLINTEND(misc-unused-using-decls)
#define ANYBF16_LANE inline
#include "core/wide_functions.h"
#undef ANYBF16_LANE

}  // namespace wide
}  // namespace anybf16::cpu

HWY_BEFORE_NAMESPACE();
namespace anybf16::cpu::HWY_NAMESPACE {
namespace {

template <class T, auto f, std::size_t... k>
void map(const ElementCall& call) {
  const ElementCall c = call;  // A copy that the stores cannot alias.
  auto* out = static_cast<decltype(f(((void)k, T{})...))*>(c.out);
  for (std::int64_t i = 0; i < c.count; ++i) out[i] = f(static_cast<const T*>(c.in[k])[i]...);
}

template <class T, class F>
ElementKernel unary(F) {
  return map<T, F{}, 0>;
}

template <class T, class F>
ElementKernel binary(F) {
  return map<T, F{}, 0, 1>;
}

template <class T>
ElementKernel find_comparison(Op op) {
  switch (op) {
#define ANYBF16_COMPARE(name, symbol) \
  case Op::name: return binary<T>([](T a, T b) { return a symbol b; });
    ANYBF16_COMPARISONS(ANYBF16_COMPARE)
#undef ANYBF16_COMPARE
    default: return nullptr;
  }
}

template <class T>
ElementKernel find_bit_operation(Op op) {
  switch (op) {
#define ANYBF16_BITS(name, symbol) \
  case Op::name: return binary<T>([](T a, T b) -> T { return a symbol b; });
    ANYBF16_BIT_OPERATIONS(ANYBF16_BITS)
#undef ANYBF16_BITS
    default: return nullptr;
  }
}

template <Op op>
double settle(double x) {
  return is_sign_operation(op) ? x : canonical(x);
}

ElementKernel find_f64(Op op) {
  switch (op) {
#define ANYBF16_UNARY(name) \
  case Op::name:            \
    return unary<double>([](double x) { return settle<Op::name>(wide::name##_f64(x)); });
    ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY)
#undef ANYBF16_UNARY
#define ANYBF16_BINARY(name) \
  case Op::name:             \
    return binary<double>(   \
        [](double a, double b) { return settle<Op::name>(wide::name##_f64(a, b)); });
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
#undef ANYBF16_BINARY
    case Op::fma:
      return map<double, [](double a, double b, double c) { return canonical(std::fma(a, b, c)); },
                 0, 1, 2>;
    case Op::signbit: return unary<double>([](double x) { return std::signbit(x); });
    default: return find_comparison<double>(op);
  }
}

/// `function` of 64 bits, with its result wrapped to T. The compiler narrows what it can.
template <class T, auto function, std::size_t... k>
constexpr ElementKernel wrapping =
    map<T, [](auto... x) { return static_cast<T>(function(x...)); }, k...>;

/// Division, or with `remainder` what it leaves. No vector instruction divides integers, but f64
/// finds the quotient of any two of 32 bits.
template <class T, auto function, bool remainder>
void divide(const ElementCall& call) {
  const auto* divisors = static_cast<const T*>(call.in[1]);
  std::int64_t zeros = 0;
  for (std::int64_t i = 0; i < call.count; ++i) zeros += divisors[i] == 0 ? 1 : 0;
  if (zeros > 0) throw_division_by_zero();
  if constexpr (sizeof(T) == 8) {
    wrapping<T, function, 0, 1>(call);
  } else {
    constexpr auto in_f64 = [](std::int32_t a, std::int32_t b) {
      // The lowest value divided by -1 wraps to itself.
      const double exact = static_cast<double>(a) / b;
      const auto quotient =
          static_cast<std::uint32_t>(static_cast<std::int32_t>(exact < 0x1p31 ? exact : -exact));
      return remainder ? static_cast<std::uint32_t>(a) - quotient * static_cast<std::uint32_t>(b)
                       : quotient;
    };
    wrapping<T, in_f64, 0, 1>(call);
  }
}

template <class T>
ElementKernel find_integer(Op op) {
  constexpr auto pick = []([[maybe_unused]] auto if_signed, [[maybe_unused]] auto if_u64) {
    if constexpr (std::is_same_v<T, wide::u64>) {
      return if_u64;
    } else {
      return if_signed;
    }
  };
#define ANYBF16_WIDE(name) pick(wide::name##_i64, wide::name##_u64)
  switch (op) {
    case Op::abs: return wrapping<T, ANYBF16_WIDE(abs), 0>;
    case Op::negative: return wrapping<T, ANYBF16_WIDE(negative), 0>;
    case Op::add: return wrapping<T, ANYBF16_WIDE(add), 0, 1>;
    case Op::subtract: return wrapping<T, ANYBF16_WIDE(subtract), 0, 1>;
    case Op::multiply: return wrapping<T, ANYBF16_WIDE(multiply), 0, 1>;
    case Op::pow: return wrapping<T, ANYBF16_WIDE(pow), 0, 1>;
    case Op::minimum: return wrapping<T, ANYBF16_WIDE(minimum), 0, 1>;
    case Op::maximum: return wrapping<T, ANYBF16_WIDE(maximum), 0, 1>;
    case Op::shift_left: return wrapping<T, ANYBF16_WIDE(shift_left), 0, 1>;
    case Op::shift_right: return wrapping<T, ANYBF16_WIDE(shift_right), 0, 1>;
    case Op::divide: return divide<T, ANYBF16_WIDE(divide), false>;
    case Op::fmod: return divide<T, ANYBF16_WIDE(fmod), true>;
    default: return is_bit_operation(op) ? find_bit_operation<T>(op) : find_comparison<T>(op);
  }
#undef ANYBF16_WIDE
}

}  // namespace

ElementKernel find_plain(const ElementKey& key) {
  switch (key.operand) {
    case DType::f64: return find_f64(key.op);
    case DType::i32: return find_integer<std::int32_t>(key.op);
    case DType::i64: return find_integer<wide::i64>(key.op);
    case DType::u64: return find_integer<wide::u64>(key.op);
    default: return find_integer<std::uint8_t>(key.op);  // A boolean is a byte of 0 or 1.
  }
}

}  // namespace anybf16::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace anybf16::cpu {

ElementKernel find_plain_kernel(const ElementKey& key) {
  static const auto find = ANYBF16_FOR_ACTIVE_TARGET(find_plain);
  return find(key);
}

}  // namespace anybf16::cpu
#endif
