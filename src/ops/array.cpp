// The public array functions: each names itself in its errors, and delivers to `out`.
#include "anybf16/array.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <string>
#include <string_view>

#include "base/check.hpp"
#include "core/element.hpp"
#include "ops/destination.hpp"
#include "ops/elementwise.hpp"
#include "ops/host.hpp"
#include "ops/matmul.hpp"
#include "ops/movement.hpp"
#include "ops/normalize.hpp"
#include "ops/reduce.hpp"
#include "ops/window.hpp"

namespace anybf16 {
namespace {

using Formula = Expr (*)(const Expr* operands);

void require_tensor(const Tensor& x) { require(static_cast<bool>(x), "an operand is no tensor"); }

/// Runs `work` as the array function `name`. It reads `x`, and `y` and `z` if those are given.
template <class Work>
Tensor run(std::string_view name, const Tensor& x, const Tensor& out, const Work& work,
           const Tensor* y = nullptr, const Tensor* z = nullptr) {
  const auto placed = [&] {
    require_tensor(x);
    const ops::Placement placement{&x, y, z, &out};
    return out ? ops::deliver(work(), out) : placement.finish(ops::writable(work()));
  };
  return with_context([&] { return name; }, placed);
}

Tensor evaluate(const Program& program, std::array<const Tensor*, 3> inputs, const Tensor& out) {
  const ops::Placement placement{inputs[0], inputs[1], inputs[2], &out};
  const ops::Inputs given(inputs.begin(), std::ranges::find(inputs, nullptr));
  return out ? ops::evaluate_for(program, given, out)
             : placement.finish(ops::evaluate(program, given));
}

Tensor converted_on_host(const Tensor& number, DType dtype) {
  const ContextScope scope(on_cpu());
  return ops::convert(number, dtype);
}

/// Whether an array of `dtype`, which is an integer type or bool, can hold the integer `number`.
bool fits(const Tensor& number, DType dtype) {
  if (number.dtype() == DType::f64) return false;  // It has more than 64 bits.
  const __int128 value = number.dtype() == DType::i64 ? __int128{*number.data<std::int64_t>()}
                                                      : __int128{*number.data<std::uint64_t>()};
  return visit_builtin(dtype, [&]<class T>(T) {
    if constexpr (std::is_integral_v<T>) {
      return value >= std::numeric_limits<T>::min() && value <= std::numeric_limits<T>::max();
    }
    return true;
  });
}

bool is_out_of_range(const Operand& operand, DType dtype) {
  return operand.is_integer() && !is_float(dtype) && !fits(operand.tensor(), dtype);
}

std::string integer_text(const Tensor& number) {
  if (number.dtype() == DType::f64) return "an integer of more than 64 bits";
  return number.dtype() == DType::i64 ? fmt::to_string(*number.data<std::int64_t>())
                                      : fmt::to_string(*number.data<std::uint64_t>());
}

Expr constant_from(Program& program, const Operand& number, DType dtype) {
  const Tensor& value = number.tensor();
  require(is_float(dtype) || number.is_integer(),
          "cannot mix a floating-point number with an array of {}", dtype);
  if (is_out_of_range(number, dtype))
    fail("{} is out of range for an array of {}", integer_text(value), dtype);
  if (value.dtype() == DType::f64)
    return program.constant(dtype == DType::f64 ? number.nearest() : *value.data<double>(), dtype);
  return program.constant_at(converted_on_host(value, dtype).data(), dtype);
}

Tensor run_elementwise(std::string_view name, Formula formula,
                       std::initializer_list<const Operand*> operands, const Tensor& out) {
  const auto work = [&] {
    DType dtype = DType::bf16;
    for (const Operand* operand : operands) {
      require_tensor(operand->tensor());
      if (!operand->is_number()) dtype = operand->tensor().dtype();
    }
    Program program;
    std::array<const Tensor*, 3> inputs{};
    std::array<Expr, 3> values{};
    std::size_t count = 0;
    for (Expr* value = values.data(); const Operand* operand : operands) {
      const Tensor& tensor = operand->tensor();
      // A program needs one input, to give it a shape.
      if (operand->is_number() && (count > 0 || value != &values[operands.size() - 1])) {
        *value++ = constant_from(program, *operand, dtype);
      } else {
        inputs[count] = &tensor;
        *value++ = cast(program.input(static_cast<int>(count++), tensor.dtype()),
                        operand->is_number() ? dtype : tensor.dtype());
      }
    }
    program.finish(formula(values.data()));
    return evaluate(program, inputs, out);
  };
  return with_context([&] { return name; }, work);
}

/// Like `run_elementwise`, but one operand may be an integer outside the range of the other's type.
Tensor run_comparison(std::string_view name, Formula formula, const Operand& a, const Operand& b,
                      const Tensor& out) {
  const Operand& number = a.is_number() ? a : b;
  const Operand& array = a.is_number() ? b : a;
  if (array.is_number() || !array.tensor() || !is_out_of_range(number, array.tensor().dtype()))
    return run_elementwise(name, formula, {&a, &b}, out);
  // Such a number is above every element or below every element, as an infinity is.
  const double infinity =
      std::copysign(std::numeric_limits<double>::infinity(), ops::to_double(number.tensor()));
  const auto with_infinity = [&](Expr integer) {
    const Expr element = cast(integer, DType::f32);
    std::array values{element, element};
    values[a.is_number() ? 0 : 1] = element.constant(infinity);
    return formula(values.data());
  };
  return with_context([&] { return name; },
                      [&] {
                        const Tensor& x = array.tensor();
                        return evaluate(make_program(with_infinity, x.dtype()), {&x}, out);
                      });
}

Tensor run_unary(std::string_view name, Formula formula, const Tensor& x, const Tensor& out = {}) {
  const Operand operand(x);
  return run_elementwise(name, formula, {&operand}, out);
}

template <Op op>
Expr unary(const Expr* x) {
  return apply(op, {x[0]});
}

template <Op op>
Expr binary(const Expr* x) {
  return apply(op, {x[0], x[1]});
}

Dims axes_of(const Tensor& x, const Over& over) {
  return over.axes.value_or(Dims::range(0, x.rank()));
}

/// Floats are rounded back to their own type. Sums and products of integers stay in 64 bits.
Tensor round_total(const Tensor& total, const Tensor& x) {
  return is_float(x.dtype()) ? ops::convert(total, x.dtype()) : total;
}

Tensor total(std::string_view name, Op op, const Tensor& x, const Over& over, const Tensor& out) {
  return run(name, x, out,
             [&] { return round_total(ops::reduce(op, x, axes_of(x, over), over.keepdims), x); });
}

Tensor extreme(std::string_view name, Op op, const Tensor& x, const Over& over, const Tensor& out) {
  return run(name, x, out, [&] {
    const Dims axes = axes_of(x, over);
    for (const std::int64_t axis : axes)
      require(x.shape(axis) > 0, "axis {} of {} is empty", axis, x);
    return ops::convert(ops::reduce(op, x, axes, over.keepdims), x.dtype());
  });
}

void require_one_type(const Tensor& a, const Tensor& b) {
  require_tensor(b);
  require(a.dtype() == b.dtype(), "needs operands of one type, not {} and {}", a.dtype(),
          b.dtype());
}

}  // namespace

Operand::Operand(double nearest, std::partial_ordering side, bool is_integer)
    : nearest_(nearest), is_number_(true), is_integer_(is_integer) {
  // Of the two doubles around the number, take the one whose last bit is set.
  auto odd = std::bit_cast<std::uint64_t>(nearest);
  if (std::is_lt(side) || std::is_gt(side)) {
    const bool nearest_is_further_from_zero = std::is_lt(side) != std::signbit(nearest);
    odd = (odd - (nearest_is_further_from_zero ? 1 : 0)) | 1;
  }
  tensor_ = Tensor::copy_of(&odd, DType::f64, {});
}

#define ANYBF16_UNARY(name)                           \
  Tensor name(const Tensor& x, const Tensor& out) {   \
    return run_unary(#name, unary<Op::name>, x, out); \
  }
ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY)
ANYBF16_UNARY(signbit)
#undef ANYBF16_UNARY

#define ANYBF16_BINARY(name)                                           \
  Tensor name(const Operand& a, const Operand& b, const Tensor& out) { \
    return run_elementwise(#name, binary<Op::name>, {&a, &b}, out);    \
  }
ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
#undef ANYBF16_BINARY

#define ANYBF16_COMPARISON(name, ...)                                  \
  Tensor name(const Operand& a, const Operand& b, const Tensor& out) { \
    return run_comparison(#name, binary<Op::name>, a, b, out);         \
  }
ANYBF16_COMPARISONS(ANYBF16_COMPARISON)
#undef ANYBF16_COMPARISON

Tensor greater(const Operand& a, const Operand& b, const Tensor& out) {
  return run_comparison("greater", [](const Expr* x) { return x[0] > x[1]; }, a, b, out);
}

Tensor greater_equal(const Operand& a, const Operand& b, const Tensor& out) {
  return run_comparison("greater_equal", [](const Expr* x) { return x[0] >= x[1]; }, a, b, out);
}

Tensor isnan(const Tensor& x, const Tensor& out) {
  return run_unary("isnan", [](const Expr* e) { return is_nan(*e); }, x, out);
}

Tensor isinf(const Tensor& x, const Tensor& out) {
  return run_unary("isinf", [](const Expr* e) { return is_infinite(*e); }, x, out);
}

Tensor isfinite(const Tensor& x, const Tensor& out) {
  const auto formula = [](const Expr* e) {
    return is_float(e->dtype()) ? abs(*e) < std::numeric_limits<double>::infinity() : *e == *e;
  };
  return run_unary("isfinite", formula, x, out);
}

Tensor fma(const Operand& a, const Operand& b, const Operand& c, const Tensor& out) {
  return run_elementwise(
      "fma", [](const Expr* x) { return fma(x[0], x[1], x[2]); }, {&a, &b, &c}, out);
}

Tensor ldexp(const Operand& x, const Operand& exponent, const Tensor& out) {
  // Neither operand takes its type from the other.
  const Operand value(x.is_number() ? converted_on_host(x.tensor(), DType::bf16) : x.tensor());
  // An exponent of more than 64 bits saturates.
  const bool is_huge = exponent.is_integer() && exponent.tensor().dtype() == DType::f64;
  const Operand power(is_huge ? converted_on_host(exponent.tensor(), DType::i64)
                              : exponent.tensor());
  return run_elementwise(
      "ldexp", [](const Expr* e) { return ldexp(e[0], e[1]); }, {&value, &power}, out);
}

std::pair<Tensor, Tensor> frexp(const Tensor& x) {
  return {run_unary("frexp", unary<Op::frexp_fraction>, x),
          run_unary("frexp", unary<Op::frexp_exponent>, x)};
}

std::pair<Tensor, Tensor> modf(const Tensor& x) {
  return {run_unary("modf", unary<Op::modf_fraction>, x), run_unary("modf", unary<Op::trunc>, x)};
}

Tensor cast(const Tensor& x, DType dtype, std::optional<Rounding> rounding, std::uint64_t seed,
            const Tensor& out) {
  const auto formula = [&](Expr e) {
    return rounding ? cast(e, dtype, *rounding, seed) : cast(e, dtype);
  };
  if (rounding == Rounding::stochastic) {
    return run("cast", x, out, [&] { return ops::map(formula, ops::contiguous(x)); });
  }
  return with_context([] { return "cast"; },
                      [&] {
                        require_tensor(x);
                        return evaluate(make_program(formula, x.dtype()), {&x}, out);
                      });
}

Rounding rounding_named(std::string_view name) {
  constexpr std::array<std::string_view, 6> names = {"nearest_even", "toward_zero", "up",
                                                     "down",         "odd",         "stochastic"};
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "there is no rounding mode {}; the modes are: {}", quote(name),
          fmt::join(names, ", "));
  return static_cast<Rounding>(found - names.begin());
}

Tensor sum(const Tensor& x, const Over& over, const Tensor& out) {
  return total("sum", Op::add, x, over, out);
}

Tensor prod(const Tensor& x, const Over& over, const Tensor& out) {
  return total("prod", Op::multiply, x, over, out);
}

Tensor mean(const Tensor& x, const Over& over, const Tensor& out) {
  return run("mean", x, out, [&] {
    require(is_float(x.dtype()), "needs a floating-point array, not {}", x);
    return round_total(ops::mean(x, axes_of(x, over), over.keepdims), x);
  });
}

Tensor min(const Tensor& x, const Over& over, const Tensor& out) {
  return extreme("min", Op::minimum, x, over, out);
}

Tensor max(const Tensor& x, const Over& over, const Tensor& out) {
  return extreme("max", Op::maximum, x, over, out);
}

Tensor argmax(const Tensor& x, const Over& over, const Tensor& out) {
  return run("argmax", x, out,
             [&] { return ops::arg_best(x, axes_of(x, over), over.keepdims, true); });
}

Tensor argmin(const Tensor& x, const Over& over, const Tensor& out) {
  return run("argmin", x, out,
             [&] { return ops::arg_best(x, axes_of(x, over), over.keepdims, false); });
}

Tensor cumsum(const Tensor& x, std::optional<std::int64_t> axis, const Tensor& out) {
  return run("cumsum", x, out, [&] {
    return round_total(ops::scan(Op::add, axis ? x : ops::reshape(x, {x.size()}), axis.value_or(0)),
                       x);
  });
}

Tensor softmax(const Tensor& x, std::int64_t axis, const Tensor& out) {
  return run("softmax", x, out, [&] { return ops::softmax(x, axis); });
}

Tensor matmul(const Tensor& a, const Tensor& b, const Tensor& out) {
  return run(
      "matmul", a, out,
      [&] {
        require_one_type(a, b);
        return ops::contiguous(ops::matmul(a, b, a.dtype()));
      },
      &b);
}

Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias,
              const Conv2dOptions& options, const Tensor& out) {
  return run(
      "conv2d", x, out,
      [&] {
        require_one_type(x, weight);
        if (bias) require_one_type(x, bias);
        require(x.rank() == 4 && weight.rank() == 4, "needs four axes in {} and in {}", x, weight);
        const ops::Window window{weight.shape().from(2), options.stride, options.dilation,
                                 options.padding, options.padding};
        Tensor y = ops::conv(x, weight, bias, window, options.groups);
        if (primitive::is_pointwise(window)) return y;
        return ops::contiguous(y.move_axis(1, -1)).move_axis(-1, 1);
      },
      &weight, &bias);
}

Tensor contiguous(const Tensor& x) {
  require_tensor(x);
  const ops::Placement placement{&x};
  return placement.finish(ops::contiguous(x));
}

}  // namespace anybf16
