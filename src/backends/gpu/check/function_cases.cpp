// The cases of elementwise programs. Each kernel takes time to compile, so one program holds many
// operations, and each row of its result is that of one.
#include <algorithm>
#include <array>
#include <numeric>

#include "backends/gpu/check/cases.hpp"
#include "core/element.hpp"

namespace anybf16::gpu {
namespace {

/// All the rows' expressions, of one dtype, from the inputs x, y and z.
using Formulas = std::function<std::vector<Expr>(Expr x, Expr y, Expr z)>;

/// For bf16, every triple of the values at which functions go wrong. Other types have samples,
/// since a device may flush their subnormals.
std::array<Tensor, 3> operands_of(DType dtype) {
  constexpr std::array<std::uint16_t, 16> edges = {0x0000, 0x8000, 0x0001, 0x807f, 0x0080, 0x3b80,
                                                   0x3f00, 0x3f80, 0xbf80, 0x3f81, 0x4049, 0xc2c8,
                                                   0x7f7f, 0x7f80, 0xff80, 0x7fc0};
  constexpr std::int64_t count = edges.size() * edges.size() * edges.size();
  std::array<Tensor, 3> operands;
  std::int64_t repeats = 1;
  for (int i = 0; i < 3; ++i, repeats *= edges.size()) {
    operands[i] = sample(dtype, {dtype == DType::bf16 ? count : 256}, i);
    for (std::int64_t e = 0; dtype == DType::bf16 && e < count; ++e)
      operands[i].data<std::uint16_t>()[e] = edges[e / repeats % edges.size()];
  }
  return operands;
}

Case case_of(const std::string& name, DType dtype, const Formulas& formulas) {
  const auto run = [=](const Backend& backend) {
    std::int64_t rows = 0;
    const auto choose = [&](Expr row, Expr x, Expr y, Expr z) {
      const std::vector<Expr> results = formulas(x, y, z);
      rows = std::ssize(results);
      Expr chosen = results[0];
      for (int i = 1; i < rows; ++i) chosen = select(row == i, results[i], chosen);
      return chosen;
    };
    const Program program = make_program(choose, DType::i64, dtype, dtype, dtype);
    const Tensor row = Tensor::empty(DType::i64, {rows, 1});
    std::iota(row.data<std::int64_t>(), row.data<std::int64_t>() + rows, 0);
    const auto [x, y, z] = operands_of(dtype);
    Tensor out = unwritten(backend, program.dtype(), {rows, x.size()});
    backend.launch(primitive::Elementwise{program, std::array{&row, &x, &y, &z}, out});
    return out;
  };
  return {fmt::format("{} of {}", name, dtype), run};
}

Case case_of(DType dtype, const std::vector<Op>& ops) {
  std::vector<std::string_view> names(ops.size());
  std::ranges::transform(ops, names.begin(), [](Op op) { return name_of(op); });
  return case_of(fmt::to_string(fmt::join(names, ", ")), dtype, [=](Expr x, Expr y, Expr z) {
    std::vector<Expr> results;
    for (const Op op : ops) {
      const bool is_unary = op == Op::signbit || (op >= Op::abs && op < Op::add);
      const Expr result = op == Op::fma ? fma(x, y, z)
                          : is_unary    ? apply(op, {x})
                                        : apply(op, {x, y});
      results.push_back(cast(result, dtype));
    }
    return results;
  });
}

std::vector<Op> operations_on(DType dtype) {
#define ANYBF16_OP(name, ...) Op::name,
  if (is_float(dtype)) {
    return {Op::fma, Op::signbit,
            ANYBF16_UNARY_FUNCTIONS(ANYBF16_OP) ANYBF16_BINARY_FUNCTIONS(ANYBF16_OP)
                ANYBF16_COMPARISONS(ANYBF16_OP)};
  }
  // clang-format off
  return {Op::abs, Op::negative, Op::add, Op::subtract, Op::multiply, Op::divide, Op::fmod, Op::pow,
          Op::minimum, Op::maximum, Op::shift_left, Op::shift_right,
          ANYBF16_COMPARISONS(ANYBF16_OP) ANYBF16_BIT_OPERATIONS(ANYBF16_OP)};
  // clang-format on
#undef ANYBF16_OP
}

}  // namespace

Case bf16_arithmetic_case() {
  return case_of(DType::bf16, {Op::add, Op::subtract, Op::multiply, Op::divide, Op::fma, Op::sqrt,
                               Op::exp, Op::maximum, Op::less});
}

void add_function_cases(DType dtype, std::vector<Case>& cases) {
  // An operation takes up to six instructions, with its casts and its choice.
  constexpr std::int64_t per_program = Program::max_instructions / 6;
  const std::vector<Op> ops = operations_on(dtype);
  for (auto first = ops.begin(); first != ops.end();) {
    const auto end = first + std::min(per_program, ops.end() - first);
    cases.push_back(case_of(dtype, {first, end}));
    first = end;
  }
  if (dtype != DType::bf16) return;
  cases.push_back(case_of("parts and rounding modes", dtype, [](Expr x, Expr y, Expr) {
    std::vector results{ldexp(apply(Op::frexp_fraction, {x}), apply(Op::frexp_exponent, {y})),
                        apply(Op::modf_fraction, {x})};
    for (const DType to : {DType::bf16, DType::f16, DType::i8}) {
      for (const Rounding mode : {Rounding::up, Rounding::stochastic})
        results.push_back(cast(cast(widen(x) * widen(y), to, mode, 7), DType::bf16));
    }
    return results;
  }));
}

void add_cast_case(DType dtype, std::vector<Case>& cases) {
  cases.push_back(case_of("casts", dtype, [](Expr x, Expr, Expr) {
    std::vector<Expr> results;
    for (const DType to :
         {DType::bf16, DType::f16, DType::f32, DType::i8, DType::u32, DType::i64, DType::boolean}) {
      results.push_back(cast(cast(x, to), DType::f32));
    }
    return results;
  }));
}

}  // namespace anybf16::gpu
