// Arithmetic, math functions, comparisons, logic and casts.
#include <limits>

#include "core/element.hpp"
#include "frontends/onnx/operators.hpp"
#include "ops/host.hpp"

namespace anybf16::onnx_import {
namespace {

template <Op op>
void unary(Builder& n) {
  n.elementwise([](Expr x) { return apply(op, {x}); });
}

template <Op op>
void binary(Builder& n) {
  n.elementwise([](Expr a, Expr b) { return apply(op, {a, b}); });
}

/// `op` on all the inputs from left to right, in the type `working`.
ValueId chain(Builder& n, Op op, DType working) {
  ValueId result = n.cast(n.input(0), working);
  for (std::size_t i = 1; i < n.inputs().size(); ++i) {
    require(n.dtype(i) == n.dtype(), "needs inputs of one type, not {} and {}", n.dtype(),
            n.dtype(i));
    result =
        n.map([&](Expr a, Expr b) { return apply(op, {a, cast(b, working)}); }, result, n.input(i));
  }
  return result;
}

template <Op op>
void extreme(Builder& n) {
  n.set_output(chain(n, op, n.dtype()));
}

void sum(Builder& n) {
  n.set_output(n.cast(chain(n, Op::add, accumulator_type(n.dtype())), n.dtype()));
}

void mean(Builder& n) {
  const auto count = static_cast<double>(n.inputs().size());
  n.set_output(n.map([&](Expr total) { return cast(total / count, n.dtype()); },
                     chain(n, Op::add, accumulator_type(n.dtype()))));
}

void mod(Builder& n) {
  if (n.flag("fmod")) return binary<Op::fmod>(n);
  n.elementwise([](Expr a, Expr b) {  // The result has the sign of the divisor.
    const Expr rest = fmod(a, b);
    return select((rest != 0.0) & ((rest < 0.0) ^ (b < 0.0)), rest + b, rest);
  });
}

/// The exponent keeps its own type, so the power is taken in a type that holds both exactly.
void power(Builder& n) {
  const DType base = n.dtype();
  DType working = base == n.dtype(1) ? base : DType::f64;
  if (is_integer(base) && is_integer(n.dtype(1))) working = accumulator_type(base);
  if (base == DType::f32 && is_narrow_float(n.dtype(1))) working = base;

  if (const Tensor& known = n.constant_input(1); known && known.size() == 1 && is_float(base)) {
    const double exponent = ops::to_double(known);
    const bool fits = ops::to_double(ops::scalar(exponent, base)) == exponent;
    if (fits && known.rank() == 0) {
      // The cube of an f32 is within an ulp as two products, and many times quicker.
      return n.elementwise([&](Expr x) {
        return exponent == 3 && base == DType::f32 ? x * x * x : pow(x, exponent);
      });
    }
    if (fits) working = base;
  }
  n.elementwise(
      [&](Expr x, Expr y) { return cast(pow(cast(x, working), cast(y, working)), base); });
}

void sign(Builder& n) {
  n.elementwise([](Expr x) {
    if (x.dtype() == DType::i32 || x.dtype() == DType::i64) return minimum(maximum(x, -1.0), 1.0);
    const Expr not_positive = select(x < 0.0, x.constant(-1), x + 0.0);
    return select(x > 0.0, x.constant(1), not_positive);
  });
}

void clip(Builder& n) {
  n.attribute_as_input("min", 1);
  n.attribute_as_input("max", 2);
  ValueId result = n.input(0);
  for (const auto& [i, op] : {std::pair{1, Op::maximum}, std::pair{2, Op::minimum}}) {
    if (!n.has_input(i)) continue;
    result = n.map([op](Expr x, Expr limit) { return apply(op, {x, cast(limit, x.dtype())}); },
                   result, n.input(i));
  }
  n.set_output(result);
}

void is_inf(Builder& n) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  const bool positive = n.flag("detect_positive");
  const bool negative = n.flag("detect_negative");
  if (!positive && !negative) {
    return n.compute(DType::boolean,
                     [](const Call& in) { return ops::full(in[0].shape(), 0, DType::boolean); });
  }
  n.elementwise([&](Expr x) {
    return (positive && negative ? abs(x) : x) == (positive ? infinity : -infinity);
  });
}

void bit_shift(Builder& n) {
  const bool right = n.choice("direction", {"LEFT", "RIGHT"}) == 1;
  right ? binary<Op::shift_right>(n) : binary<Op::shift_left>(n);
}

void bitwise_not(Builder& n) {
  n.elementwise([](Expr x) { return x ^ cast(x.program->constant(-1, DType::i64), x.dtype()); });
}

void cast_to(Builder& n) {
  const DType to = n.target_type();
  n.set_output(n.cast(n.input(0), to));
}

}  // namespace

Operators arithmetic_operators() {
  static constexpr Operator rows[] = {
      {"Abs", 6, unary<Op::abs>},
      {"Acos", 7, unary<Op::acos>},
      {"Acosh", 9, unary<Op::acosh>},
      {"Add", 7, binary<Op::add>},
      {"And", 7, binary<Op::bit_and>},
      {"Asin", 7, unary<Op::asin>},
      {"Asinh", 9, unary<Op::asinh>},
      {"Atan", 7, unary<Op::atan>},
      {"Atanh", 9, unary<Op::atanh>},
      {"BitShift", 11, bit_shift},
      {"BitwiseAnd", 18, binary<Op::bit_and>},
      {"BitwiseNot", 18, bitwise_not},
      {"BitwiseOr", 18, binary<Op::bit_or>},
      {"BitwiseXor", 18, binary<Op::bit_xor>},
      {"Cast", 6, cast_to},
      {"CastLike", 15, [](Builder& n) { n.set_output(n.cast(n.input(0), n.dtype(1))); }},
      {"Ceil", 6, unary<Op::ceil>},
      {"Clip", 6, clip},
      {"Cos", 7, unary<Op::cos>},
      {"Cosh", 9, unary<Op::cosh>},
      {"Div", 7, binary<Op::divide>},
      {"Equal", 7, binary<Op::equal>},
      {"Erf", 9, unary<Op::erf>},
      {"Exp", 6, unary<Op::exp>},
      {"Floor", 6, unary<Op::floor>},
      {"Greater", 7, [](Builder& n) { n.elementwise([](Expr a, Expr b) { return a > b; }); }},
      {"GreaterOrEqual", 12,
       [](Builder& n) { n.elementwise([](Expr a, Expr b) { return a >= b; }); }},
      {"IsInf", 10, is_inf},
      {"IsNaN", 9, [](Builder& n) { n.elementwise(is_nan); }},
      {"Less", 7, binary<Op::less>},
      {"LessOrEqual", 12, binary<Op::less_equal>},
      {"Log", 6, unary<Op::log>},
      {"Max", 6, extreme<Op::maximum>},
      {"Mean", 6, mean},
      {"Min", 6, extreme<Op::minimum>},
      {"Mod", 10, mod},
      {"Mul", 7, binary<Op::multiply>},
      {"Neg", 6, unary<Op::negative>},
      {"Not", 1, [](Builder& n) { n.elementwise([](Expr x) { return !x; }); }},
      {"Or", 7, binary<Op::bit_or>},
      {"Pow", 7, power},
      {"Reciprocal", 6, unary<Op::reciprocal>},
      {"Round", 11, unary<Op::rint>},
      {"Sign", 9, sign},
      {"Sin", 7, unary<Op::sin>},
      {"Sinh", 9, unary<Op::sinh>},
      {"Sqrt", 6, unary<Op::sqrt>},
      {"Sub", 7, binary<Op::subtract>},
      {"Sum", 6, sum},
      {"Tan", 7, unary<Op::tan>},
      {"Tanh", 6, unary<Op::tanh>},
      {"Where", 9,
       [](Builder& n) { n.elementwise([](Expr c, Expr a, Expr b) { return select(c, a, b); }); }},
      {"Xor", 7, binary<Op::bit_xor>},
  };
  return rows;
}

}  // namespace anybf16::onnx_import
