#include "core/program.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <optional>
#include <utility>

#include "base/check.hpp"
#include "core/element.hpp"

namespace anybf16 {
namespace {

bool is_defined(Op op, DType dtype) {
  if (is_comparison(op)) return true;
  if (is_bit_operation(op)) return !is_float(dtype);
  switch (op) {
    case Op::minimum:
    case Op::maximum: return true;
    case Op::abs:
    case Op::negative:
    case Op::add:
    case Op::subtract:
    case Op::multiply:
    case Op::divide:
    case Op::fmod:
    case Op::pow: return dtype != DType::boolean;
    case Op::shift_left:
    case Op::shift_right: return is_integer(dtype);
    // Through f32 these two would give f16 the wrong step, or round it twice.
    case Op::nextafter:
    case Op::fma: return is_float(dtype) && dtype != DType::f16;
    case Op::frexp_fraction:
    case Op::frexp_exponent:
    case Op::modf_fraction: return dtype == DType::bf16;
    default: return is_float(dtype);
  }
}

Expr cast_step(Expr x, DType dtype, Rounding rounding = Rounding::nearest_even,
               std::uint64_t seed = 0) {
  if (x.dtype() == dtype) return x;
  return x.program->append(
      {.op = Op::cast, .dtype = dtype, .rounding = rounding, .immediate = seed}, {x});
}

/// The casts of bf16 that are common enough to have kernels of their own.
bool is_one_step(DType from, DType to) {
  if (from == DType::bf16) return to != DType::f16;
  return to == DType::bf16 && (from == DType::i8 || from == DType::u8 || from == DType::i32);
}

/// `x` as f32: exact if it fits, else rounded to odd, so that rounding again breaks no tie twice.
Expr to_f32_for_narrowing(Expr x) {
  if (x.dtype() == DType::i32 || x.dtype() == DType::u32) x = cast_step(x, DType::i64);
  return cast_step(x, DType::f32, size_of(x.dtype()) == 8 ? Rounding::odd : Rounding::nearest_even);
}

}  // namespace

std::string_view name_of(Op op) {
#define ANYBF16_NAME(name, ...) #name,
  static constexpr std::string_view names[] = {ANYBF16_OPS(ANYBF16_NAME)};
#undef ANYBF16_NAME
  return names[static_cast<int>(op)];
}

DType Expr::dtype() const { return program->code()[slot].dtype; }

Expr Expr::constant(double value) const { return program->constant(value, dtype()); }

Expr Program::input(int position, DType dtype) {
  require(position < max_inputs, "an elementwise program has at most {} inputs", max_inputs);
  return append({.op = Op::input, .dtype = dtype, .immediate = static_cast<unsigned>(position)});
}

Expr Program::constant(double value, DType dtype) {
  const std::uint64_t bits = encode(value, dtype);
  return constant_at(&bits, dtype);
}

Expr Program::constant_at(const void* data, DType dtype) {
  Instruction instruction{.op = Op::constant, .dtype = dtype};
  std::memcpy(&instruction.immediate, data, size_of(dtype));
  return append(instruction);
}

Expr Program::append(Instruction instruction, std::initializer_list<Expr> operands) {
  for (const Expr operand : operands) instruction.slots[instruction.arity++] = operand.slot;
  const auto slot = std::ranges::find(code_, instruction) - code_.begin();
  require(slot < max_instructions, "an elementwise program has at most {} steps", max_instructions);
  if (slot == std::ssize(code_)) code_.push_back(instruction);
  return {this, static_cast<std::uint8_t>(slot)};
}

Expr Program::call(const Program& callee, std::span<const Expr> arguments) {
  std::vector<Expr> results;
  for (Instruction instruction : callee.code_) {
    for (int i = 0; i < instruction.arity; ++i) {
      instruction.slots[i] = results[instruction.slots[i]].slot;
    }
    results.push_back(instruction.op == Op::input ? arguments[instruction.immediate]
                                                  : append(instruction));
  }
  return results.back();
}

Program Program::part(int result, std::span<const int> sources) const {
  Program part;
  std::array<std::optional<Expr>, max_instructions> copies;
  for (int position = 0; const int slot : sources)
    copies[slot] = part.input(position++, code_[slot].dtype);
  const auto copy = [&](const auto& self, int slot) -> Expr {
    if (copies[slot]) return *copies[slot];
    Instruction step = code_[slot];
    for (int i = 0; i < step.arity; ++i) step.slots[i] = self(self, step.slots[i]).slot;
    return copies[slot].emplace(part.append(step));
  };
  part.finish(copy(copy, result));
  return part;
}

int Program::input_slot(int position) const {
  const auto found = std::ranges::find_if(code_, [&](const Instruction& step) {
    return step.op == Op::input && std::cmp_equal(step.immediate, position);
  });
  return found != code_.end() ? static_cast<int>(found - code_.begin()) : -1;
}

bool Program::computes_in_f64() const {
  return std::ranges::any_of(code_, [&](const Instruction& step) {
    if (step.arity == 0 || step.op == Op::select) return false;
    const DType from = code_[step.slots[0]].dtype;
    // These two casts need only the bits.
    if (step.op == Op::cast && (step.rounding == Rounding::odd || from == DType::bf16))
      return false;
    return from == DType::f64 || step.dtype == DType::f64;
  });
}

void Program::finish(Expr result) { code_.resize(result.slot + 1); }

Expr cast(Expr x, DType dtype) {
  return cast(x, dtype, is_integer(dtype) ? Rounding::toward_zero : Rounding::nearest_even);
}

Expr cast(Expr x, DType dtype, Rounding rounding, std::uint64_t seed) {
  const DType from = x.dtype();
  if (from == dtype) return x;
  const Rounding usual = is_integer(dtype) ? Rounding::toward_zero : Rounding::nearest_even;
  if (rounding == usual && is_one_step(from, dtype)) return cast_step(x, dtype);
  if (is_narrow_float(dtype)) return cast_step(to_f32_for_narrowing(x), dtype, rounding, seed);

  if (is_narrow_float(from)) x = cast_step(x, DType::f32);
  const bool to_integer = is_float(from) && is_integer(dtype);
  if (to_integer && x.dtype() == DType::f32 && rounding != Rounding::toward_zero) {
    x = x.program->append(
        {.op = Op::round_integral, .dtype = DType::f32, .rounding = rounding, .immediate = seed},
        {x});
  } else if (to_integer || (is_float(dtype) && size_of(from) >= size_of(dtype))) {
    require(rounding == (to_integer ? Rounding::toward_zero : Rounding::nearest_even),
            "{} to {} has no choice of rounding mode", from, dtype);
  }
  return cast_step(x, dtype);
}

Expr as_real(Expr x) { return is_float(x.dtype()) ? widen(x) : cast(x, DType::f64); }

Expr widen(Expr x) { return cast(x, accumulator_type(x.dtype())); }

Expr apply(Op op, std::initializer_list<Expr> operands) {
  const Expr first = *operands.begin();
  const DType dtype = first.dtype();
  require(is_defined(op, dtype), "{} is not defined for {}", name_of(op), dtype);
  const bool stays_narrow = dtype == DType::i32 || dtype == DType::u8 ||
                            (dtype == DType::boolean && is_bit_operation(op));
  const DType working = stays_narrow ? dtype : arithmetic_type(dtype);

  // The square is far quicker as a product, which is rounded once too.
  const Instruction last = first.program->code()[operands.end()[-1].slot];
  if (op == Op::pow && last.op == Op::constant && last.dtype == dtype &&
      last.immediate == encode(2, dtype)) {
    return first * first;
  }

  Instruction instruction{.op = op, .dtype = working};
  for (const Expr operand : operands) {
    require(operand.dtype() == dtype, "{} needs operands of one type, not {} and {}", name_of(op),
            dtype, operand.dtype());
    instruction.slots[instruction.arity++] = cast(operand, working).slot;
  }
  if (is_comparison(op) || op == Op::signbit || op == Op::frexp_exponent) {
    instruction.dtype = op == Op::frexp_exponent ? DType::i32 : DType::boolean;
    return first.program->append(instruction);
  }
  return cast(first.program->append(instruction), dtype);
}

Expr select(Expr condition, Expr if_true, Expr if_false) {
  require(condition.dtype() == DType::boolean, "a condition must be bool, not {}",
          condition.dtype());
  require(if_true.dtype() == if_false.dtype(), "cannot choose between {} and {}", if_true.dtype(),
          if_false.dtype());
  return condition.program->append({.op = Op::select, .dtype = if_true.dtype()},
                                   {condition, if_true, if_false});
}

Expr ldexp(Expr x, Expr exponent) {
  require(x.dtype() == DType::bf16 && is_integer(exponent.dtype()),
          "ldexp needs bfloat16 and an integer, not {} and {}", x.dtype(), exponent.dtype());
  // Going through f32 saturates where a cast between integers would wrap.
  if (exponent.dtype() != DType::i32) exponent = cast(cast(exponent, DType::f32), DType::i32);
  return x.program->append({.op = Op::ldexp, .dtype = DType::bf16}, {x, exponent});
}

Expr is_nan(Expr x) { return apply(Op::not_equal, {x, x}); }

Expr is_infinite(Expr x) {
  if (!is_float(x.dtype())) return is_nan(x);
  return abs(x) == std::numeric_limits<double>::infinity();
}

Expr operator!(Expr x) {
  require(x.dtype() == DType::boolean, "logical not needs bool, not {}", x.dtype());
  return x ^ 1.0;
}

}  // namespace anybf16
