// Elementwise kernels for f64, integers and booleans.
#include <cmath>
#include <cstdint>

#include "backends/cpu/element_kernels.hpp"
#include "core/element.hpp"
#include "core/primitives.hpp"

namespace anybf16::cpu {
namespace wide {

using i64 = std::int64_t;
using u64 = std::uint64_t;
using std::isnan, std::signbit;
// The C library's functions, which the rest of this project's namespace would otherwise hide.
using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::cbrt, ::ceil, ::copysign, ::cos,
    ::cosh, ::erf, ::erfc, ::exp, ::exp10, ::exp2, ::expm1, ::floor, ::fma, ::fmod, ::hypot, ::log,
    ::log10, ::log1p, ::log2, ::nextafter, ::pow, ::remainder, ::rint, ::round, ::sin, ::sinh,
    ::sqrt, ::tan, ::tanh, ::trunc;
#define ANYBF16_LANE inline
#include "core/wide_functions.h"
#undef ANYBF16_LANE

}  // namespace wide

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

template <class T, T (*divide)(T, T)>
T checked(T a, T b) {
  if (b == 0) throw_division_by_zero();
  return divide(a, b);
}

#define ANYBF16_INTEGER(name, ...)                                   \
  case Op::name:                                                     \
    return is_signed ? map<wide::i64, wide::name##_i64, __VA_ARGS__> \
                     : map<wide::u64, wide::name##_u64, __VA_ARGS__>;
#define ANYBF16_DIVISION(name)                                                    \
  case Op::name:                                                                  \
    return is_signed ? map<wide::i64, checked<wide::i64, wide::name##_i64>, 0, 1> \
                     : map<wide::u64, checked<wide::u64, wide::name##_u64>, 0, 1>;

ElementKernel find_integer(Op op, bool is_signed) {
  switch (op) {
    ANYBF16_INTEGER(abs, 0)
    ANYBF16_INTEGER(negative, 0)
    ANYBF16_INTEGER(add, 0, 1)
    ANYBF16_INTEGER(subtract, 0, 1)
    ANYBF16_INTEGER(multiply, 0, 1)
    ANYBF16_INTEGER(pow, 0, 1)
    ANYBF16_INTEGER(minimum, 0, 1)
    ANYBF16_INTEGER(maximum, 0, 1)
    ANYBF16_INTEGER(shift_left, 0, 1)
    ANYBF16_INTEGER(shift_right, 0, 1)
    ANYBF16_DIVISION(divide)
    ANYBF16_DIVISION(fmod)
    default:
      if (const ElementKernel kernel = find_bit_operation<wide::u64>(op)) return kernel;
      return is_signed ? find_comparison<wide::i64>(op) : find_comparison<wide::u64>(op);
  }
}

#undef ANYBF16_DIVISION
#undef ANYBF16_INTEGER

}  // namespace

ElementKernel find_plain_kernel(const ElementKey& key) {
  switch (key.operand) {
    case DType::f64: return find_f64(key.op);
    case DType::i64: return find_integer(key.op, true);
    case DType::u64: return find_integer(key.op, false);
    default: return find_bit_operation<std::uint8_t>(key.op);
  }
}

}  // namespace anybf16::cpu
