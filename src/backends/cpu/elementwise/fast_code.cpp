#include "backends/cpu/elementwise/fast_code.hpp"

#include <algorithm>
#include <array>

namespace anybf16::cpu {
namespace {

/// With fewer elements, finding a table would take longer than it can save.
constexpr std::int64_t least_table_elements = 256;
/// A little more than one look-up costs.
constexpr double least_table_cycles = 0.8;

/// For each instruction, those that every path from an input to it passes, itself included.
std::array<BitSet, max_slots> dominators_of(Code code) {
  std::array<BitSet, max_slots> dominators;
  for (std::size_t slot = 0; slot < code.size(); ++slot) {
    const Instruction& step = code[slot];
    const bool is_source = step.op == Op::input || step.rounding == Rounding::stochastic;
    dominators[slot] = is_source ? 0 : ~BitSet{0};
    for (const int operand : step.operands()) dominators[slot] &= dominators[operand];
    dominators[slot] |= bit(static_cast<int>(slot));
  }
  return dominators;
}

double cycles_between(Code code, int source, int result) {
  double cycles = 0;
  BitSet needed = bit(result);
  for (int slot = result; slot > source; --slot) {
    if ((needed & bit(slot)) == 0) continue;
    cycles += cost(code[slot]);
    for (const int operand : code[slot].operands()) needed |= bit(operand);
  }
  return cycles;
}

/// Applies a function of one bf16 to each entry.
void run_in_place(const Program& function, Table& table) {
  constexpr std::int64_t tile_size = 1024;
  const TileProgram program(function.code(), bit(0));
  TileRunner runner(program, tile_size);
  for (std::size_t first = 0; first < table.size(); first += tile_size) {
    const Plane plane{reinterpret_cast<std::byte*>(&table[first]), 0, sizeof table[0]};
    runner.run({1, tile_size, {plane, plane}});
  }
}

}  // namespace

FastCode::FastCode(const Program& program, std::int64_t count) : program_(program) {
  join_affine_steps();
  if (count >= least_table_elements) look_up_costly_parts(count);
}

void FastCode::replace(int slot, const Instruction& step) {
  if (rewritten_.empty()) rewritten_.assign(program_.code().begin(), program_.code().end());
  rewritten_[slot] = step;
}

/// Makes one instruction of each fma(bf16, f32, f32) that is rounded to bf16, as in a norm's scale
/// and shift. Its operands are the factor, the bf16 and the addend.
void FastCode::join_affine_steps() {
  const Code code = program_.code();
  for (int slot = 0; slot < std::ssize(code); ++slot) {
    const Instruction& step = code[slot];
    if (step.op != Op::cast || step.dtype != DType::bf16 || step.rounding != Rounding::nearest_even)
      continue;
    const Instruction& sum = code[step.slots[0]];
    if (sum.op != Op::fma || sum.dtype != DType::f32) continue;
    const Instruction& widened = code[sum.slots[0]];
    if (widened.op != Op::cast || code[widened.slots[0]].dtype != DType::bf16) continue;
    replace(slot,
            {.op = Op::fma, .arity = 3, .slots = {sum.slots[1], widened.slots[0], sum.slots[2]}});
  }
}

/// A costly part that takes one bf16 to another, such as a spelled-out GELU, becomes a table.
void FastCode::look_up_costly_parts(std::int64_t count) {
  const Code code = program_.code();
  const auto dominators = dominators_of(code);
  BitSet in_bf16 = 0;
  for (int slot = 0; slot < std::ssize(code); ++slot)
    in_bf16 |= code[slot].dtype == DType::bf16 ? bit(slot) : 0;

  BitSet needed = bit(std::ssize(code) - 1);
  for (int slot = static_cast<int>(code.size()) - 1; slot > 0; --slot) {
    if ((needed & bit(slot)) == 0) continue;
    const int source = std::countr_zero(dominators[slot] & in_bf16);
    const bool is_constant = dominators[slot] == ~BitSet{0};
    if ((in_bf16 & bit(slot)) != 0 && !is_constant &&
        cycles_between(code, source, slot) > least_table_cycles) {
      const Program part = program_.part(slot, std::array{source});
      if (auto table = find_table(part, count, run_in_place)) {
        replace(slot, {.op = Op::look_up,
                       .arity = 1,
                       .slots = {static_cast<std::uint8_t>(source)},
                       .immediate = reinterpret_cast<std::uintptr_t>(table->data())});
        tables_.push_back(std::move(table));
      }
      needed |= bit(source);
      continue;
    }
    for (const int operand : code[slot].operands()) needed |= bit(operand);
  }
}

}  // namespace anybf16::cpu
