// Elementwise programs: straight-line code that runs once for each element of its broadcast inputs.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

#include "anybf16/dtype.hpp"
#include "anybf16/lanes/function_list.h"
#include "anybf16/rounding.hpp"

/// Each row has the operation, and the C++ operator that it is.
#define ANYBF16_COMPARISONS(X) X(equal, ==) X(not_equal, !=) X(less, <) X(less_equal, <=)
#define ANYBF16_BIT_OPERATIONS(X) X(bit_and, &) X(bit_or, |) X(bit_xor, ^)

// clang-format off
#define ANYBF16_OPS(X)                                                   \
  X(input) X(constant) X(look_up) X(cast) X(round_integral) X(select) X(fma)        \
  X(shift_left) X(shift_right) X(signbit)                                \
  X(ldexp) X(frexp_fraction) X(frexp_exponent) X(modf_fraction)          \
  ANYBF16_UNARY_FUNCTIONS(X) ANYBF16_BINARY_FUNCTIONS(X)                 \
  ANYBF16_COMPARISONS(X) ANYBF16_BIT_OPERATIONS(X)
// clang-format on

namespace anybf16 {

enum class Op : std::uint8_t {
#define ANYBF16_ENUMERATOR(name, ...) name,
  ANYBF16_OPS(ANYBF16_ENUMERATOR)
#undef ANYBF16_ENUMERATOR
};

std::string_view name_of(Op op);

constexpr bool is_comparison(Op op) { return op >= Op::equal && op <= Op::less_equal; }
constexpr bool is_bit_operation(Op op) { return op >= Op::bit_and && op <= Op::bit_xor; }
constexpr bool is_exact_unary(Op op) { return op >= Op::abs && op <= Op::round; }
/// The unary functions that a table makes faster. Division and square root are one instruction.
constexpr bool is_costly_unary(Op op) { return op > Op::sqrt && op < Op::add; }
/// These keep a NaN's bits. All others give the canonical NaN.
constexpr bool is_sign_operation(Op op) {
  return op == Op::abs || op == Op::negative || op == Op::copysign;
}

/// One step. Its result is rounded to `dtype`, so joining two programs cannot change a bit.
///
/// Expr's functions leave a back end few cases. Arithmetic is on an `arithmetic_type`, i32 or u8,
/// or is a bit operation on booleans. A cast is between built-in types; between f32 and a narrow
/// float; from bf16 to a built-in type; from i8, u8 or i32 to bf16; or from a 64-bit type to f32,
/// to odd.
struct Instruction {
  Op op = Op::input;
  DType dtype = DType::bf16;
  Rounding rounding = Rounding::nearest_even;
  std::uint8_t arity = 0;
  std::array<std::uint8_t, 3> slots{};
  /// An input's position, a constant's bits, the seed of stochastic rounding, or the address of
  /// the table that a back end has put in the place of other instructions.
  std::uint64_t immediate = 0;

  /// The earlier instructions whose results this one takes.
  std::span<const std::uint8_t> operands() const { return {slots.data(), arity}; }
  auto operator<=>(const Instruction&) const = default;
};

class Program;

/// A value in a program under construction.
struct Expr {
  Program* program;
  std::uint8_t slot;

  DType dtype() const;
  /// A constant of the same type.
  Expr constant(double value) const;
};

/// The result of a program is that of its last instruction.
class Program {
 public:
  static constexpr int max_inputs = 8;
  static constexpr int max_instructions = 64;

  Program() { code_.reserve(8); }

  Expr input(int position, DType dtype);
  Expr constant(double value, DType dtype);
  /// The element at `data`.
  Expr constant_at(const void* data, DType dtype);

  /// Adds `instruction`, unless the program has it already.
  Expr append(Instruction instruction, std::initializer_list<Expr> operands = {});

  /// Adds the code of `callee` with `arguments` for its inputs, and returns its result.
  Expr call(const Program& callee, std::span<const Expr> arguments);

  /// Ends the program with `result`.
  void finish(Expr result);

  /// The program that gives instruction `result`, with the instructions `sources` as its inputs.
  /// Every path from an input to `result` must pass one of those.
  Program part(int result, std::span<const int> sources) const;

  /// The instruction that reads input `position`, or -1.
  int input_slot(int position) const;

  std::span<const Instruction> code() const { return code_; }
  DType dtype() const { return code_.back().dtype; }
  bool computes_in_f64() const;

 private:
  std::vector<Instruction> code_;
};

/// Rounds once. Without a mode: to nearest even, or toward zero for an integer `dtype`.
Expr cast(Expr x, DType dtype);
Expr cast(Expr x, DType dtype, Rounding rounding, std::uint64_t seed = 0);

/// `x` in its accumulator type.
Expr widen(Expr x);

/// The same for a float, and f64 for anything else.
Expr as_real(Expr x);

/// `op` on operands of one type. Throws if `op` is not defined for that type.
Expr apply(Op op, std::initializer_list<Expr> operands);

Expr select(Expr condition, Expr if_true, Expr if_false);
Expr ldexp(Expr x, Expr exponent);
Expr is_nan(Expr x);
Expr is_infinite(Expr x);
Expr operator!(Expr x);

#define ANYBF16_UNARY(name) \
  inline Expr name(Expr x) { return apply(Op::name, {x}); }
ANYBF16_UNARY_FUNCTIONS(ANYBF16_UNARY)
#undef ANYBF16_UNARY

#define ANYBF16_BINARY_AS(function, op)                                         \
  inline Expr function(Expr a, Expr b) { return apply(Op::op, {a, b}); }        \
  inline Expr function(Expr a, double b) { return function(a, a.constant(b)); } \
  inline Expr function(double a, Expr b) { return function(b.constant(a), b); }
#define ANYBF16_BINARY(name) ANYBF16_BINARY_AS(name, name)
#define ANYBF16_OPERATOR(op, symbol) ANYBF16_BINARY_AS(operator symbol, op)
ANYBF16_BINARY_FUNCTIONS(ANYBF16_BINARY)
ANYBF16_COMPARISONS(ANYBF16_OPERATOR)
ANYBF16_BIT_OPERATIONS(ANYBF16_OPERATOR)
ANYBF16_OPERATOR(add, +)
ANYBF16_OPERATOR(subtract, -)
ANYBF16_OPERATOR(multiply, *)
ANYBF16_OPERATOR(divide, /)
#undef ANYBF16_OPERATOR
#undef ANYBF16_BINARY
#undef ANYBF16_BINARY_AS

inline Expr operator>(Expr a, Expr b) { return b < a; }
inline Expr operator>=(Expr a, Expr b) { return b <= a; }
inline Expr operator>(Expr a, double b) { return b < a; }
inline Expr operator>=(Expr a, double b) { return b <= a; }
inline Expr fma(Expr a, Expr b, Expr c) { return apply(Op::fma, {a, b, c}); }

/// The program `formula(input 0, input 1, ...)`, for inputs of the given types.
template <class Formula, class... DTypes>
Program make_program(const Formula& formula, DTypes... dtypes) {
  Program program;
  int position = 0;
  const std::array inputs{program.input(position++, dtypes)...};
  program.finish(std::apply(formula, inputs));
  return program;
}

}  // namespace anybf16
