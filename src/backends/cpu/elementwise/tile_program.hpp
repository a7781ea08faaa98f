// Runs an elementwise program on one cache-sized tile. Every value of the tile is an array of its
// own type, so a fused program calls the same kernels as its parts would, and gives the same bits.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/runtime/loop.hpp"
#include "backends/cpu/runtime/scratch.hpp"

namespace anybf16::cpu {

inline constexpr int max_slots = Program::max_instructions;
using Code = std::span<const Instruction>;

/// A set of instructions, or of axes.
using BitSet = std::uint64_t;

constexpr BitSet bit(std::int64_t index) { return BitSet{1} << index; }

template <class F>
void for_each_bit(BitSet set, const F& f) {
  for (; set != 0; set &= set - 1) f(std::countr_zero(set));
}

/// A rough figure in cycles for each element, to decide on threads and tables.
double cost(const Instruction& step);

/// The instructions that lead from the loaded ones to the last one. Threads share it.
class TileProgram {
 public:
  /// The results of the instructions `in_memory` are loaded, and not computed.
  TileProgram(Code code, BitSet in_memory);

  /// The instructions that are loaded. In rising order, they are a tile's planes from 1 on.
  BitSet loads() const { return loads_; }
  /// Whether it needs no arrays but its operands and its result.
  bool is_one_step() const { return steps_ == bit(result_) && constants_ == 0; }
  int bytes_per_element() const { return bytes_per_element_; }
  double cycles_per_element() const { return cycles_per_element_; }

 private:
  friend class TileRunner;

  Code code_;
  int result_;
  BitSet loads_ = 0;
  BitSet constants_ = 0;
  BitSet steps_ = 0;
  std::array<ElementKernel, max_slots> kernels_;
  std::array<int, max_slots> offsets_;
  int bytes_per_element_ = 0;
  double cycles_per_element_ = 0;
};

/// One thread's arrays for a TileProgram.
class TileRunner {
 public:
  /// No tile will have more than `most_elements`.
  TileRunner(const TileProgram& program, std::int64_t most_elements);

  /// Writes plane 0. Stochastic rounding counts the tile's elements from `first_index`. A plane
  /// that is not an array must not change while this lives, since a copy of it may be used again.
  void run(const Loop::Tile& tile, std::uint64_t first_index = 0);

 private:
  /// What a load's own array holds. Most broadcast operands are the same for every tile.
  struct Staged {
    const std::byte* source = nullptr;
    std::int64_t rows = 0;
    std::int64_t columns = 0;
  };

  std::byte* array_of(int slot) const {
    return scratch_.region(0) + program_.offsets_[slot] * array_length_;
  }
  std::byte* load(int slot, int operand, const Loop::Tile& tile);

  const TileProgram& program_;
  std::int64_t array_length_;
  Scratch scratch_;
  std::array<std::byte*, max_slots> values_;
  std::array<Staged, Loop::max_operands> staged_;
};

inline ElementKernel kernel_of(Code code, const Instruction& step) {
  return find_element_kernel({step.op, code[step.slots[0]].dtype, step.dtype, step.rounding});
}

/// `array_of(slot)` is the result of an earlier instruction.
template <class F>
ElementCall call_of(const Instruction& step, void* out, std::int64_t count, const F& array_of) {
  ElementCall call{
      .in = {}, .out = out, .count = count, .rounding = step.rounding, .immediate = step.immediate};
  for (int i = 0; i < step.arity; ++i) call.in[i] = array_of(step.slots[i]);
  return call;
}

}  // namespace anybf16::cpu
