// Elementwise kernels for f64, integers and booleans.
#include <cmath>
#include <cstdint>
#include <utility>

#include "backends/cpu/element_kernels.hpp"
#include "backends/cpu/f64_math.hpp"
#include "core/check.hpp"
#include "core/element.hpp"

namespace anybf16::cpu {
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

/// Sign operations keep a NaN's bits; everything else gives the canonical NaN.
template <Op op>
double settle(double x) {
  return op == Op::abs || op == Op::negative || op == Op::copysign ? x : canonical(x);
}

ElementKernel find_f64(Op op) {
  switch (op) {
#define ANYBF16_UNARY(name) \
  case Op::name: return unary<double>([](double x) { return settle<Op::name>(f64::name(x)); });
    ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY)
#undef ANYBF16_UNARY
#define ANYBF16_BINARY(name) \
  case Op::name:             \
    return binary<double>([](double a, double b) { return settle<Op::name>(f64::name(a, b)); });
    ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
#undef ANYBF16_BINARY
    case Op::fma:
      return map<double, [](double a, double b, double c) { return canonical(std::fma(a, b, c)); },
                 0, 1, 2>;
    case Op::signbit: return unary<double>([](double x) { return std::signbit(x); });
    default: return find_comparison<double>(op);
  }
}

using Bits = std::uint64_t;  // Arithmetic on it wraps, as integers must.

template <class T>
bool is_negative(T x) {
  return std::cmp_less(x, 0);
}

template <class T>
T quotient(T a, T b) {
  require(b != 0, "integer division by zero");
  // The lowest value divided by -1 would trap.
  return std::cmp_equal(b, -1) ? static_cast<T>(-static_cast<Bits>(a)) : a / b;
}

template <class T>
T power(T base, T exponent) {
  Bits result = 1;
  Bits square = base;
  if (is_negative(exponent)) square = quotient<T>(1, base);
  for (Bits rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if (rest & 1) result *= square;
  }
  return static_cast<T>(result);
}

template <class T>
ElementKernel find_integer(Op op) {
  switch (op) {
    case Op::abs: return unary<T>([](T x) -> Bits { return is_negative(x) ? -Bits(x) : x; });
    case Op::negative: return unary<Bits>([](Bits x) { return -x; });
    case Op::add: return binary<Bits>([](Bits a, Bits b) { return a + b; });
    case Op::subtract: return binary<Bits>([](Bits a, Bits b) { return a - b; });
    case Op::multiply: return binary<Bits>([](Bits a, Bits b) { return a * b; });
    case Op::divide: return map<T, quotient<T>, 0, 1>;
    case Op::fmod: return binary<T>([](T a, T b) { return Bits(a) - Bits(quotient(a, b)) * b; });
    case Op::pow: return map<T, power<T>, 0, 1>;
    case Op::minimum: return binary<T>([](T a, T b) { return a < b ? a : b; });
    case Op::maximum: return binary<T>([](T a, T b) { return a < b ? b : a; });
    case Op::shift_left: return binary<Bits>([](Bits a, Bits b) { return b < 64 ? a << b : 0; });
    case Op::shift_right:
      return binary<T>([](T a, T b) -> T { return Bits(b) < 64 ? a >> b : a >> 63 >> 1; });
    default:
      if (const ElementKernel kernel = find_comparison<T>(op)) return kernel;
      return find_bit_operation<Bits>(op);
  }
}

}  // namespace

ElementKernel find_plain_kernel(const ElementKey& key) {
  switch (key.operand) {
    case DType::f64: return find_f64(key.op);
    case DType::i64: return find_integer<std::int64_t>(key.op);
    case DType::u64: return find_integer<std::uint64_t>(key.op);
    default: return find_bit_operation<std::uint8_t>(key.op);
  }
}

}  // namespace anybf16::cpu
