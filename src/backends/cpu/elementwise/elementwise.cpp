// The Elementwise primitive: cuts its tensors into tiles, and shares those among the threads.
#include <algorithm>
#include <array>
#include <list>

#include "backends/cpu/elementwise/fast_code.hpp"
#include "backends/cpu/elementwise/tile_program.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/runtime/threads.hpp"

namespace anybf16::cpu {
namespace {

/// For each instruction, the tensor that holds its result already, or null.
using Bindings = std::array<const Tensor*, max_slots>;

/// Whether `x` is an array with an element for each of `out`.
bool is_like(const Tensor& x, const Tensor& out) {
  return x.size() == out.size() && x.is_contiguous();
}

/// All the arrays of a tile fit the L1 cache together, unless there are none but the operands.
std::int64_t tile_size_for(const TileProgram& program, MergedAxes::Operands operands) {
  const Tensor& out = *operands[0];
  const bool direct =
      program.is_one_step() && out.size() > 4096 &&
      std::ranges::all_of(operands, [&](const Tensor* x) { return is_like(*x, out); });
  const std::int64_t tile_bytes = direct ? 128 << 10 : 24 << 10;
  return std::min(std::max<std::int64_t>(tile_bytes / program.bytes_per_element() / 64 * 64, 256),
                  out.size());
}

void run_in_tiles(Code code, const Bindings& bindings, const Tensor& out) {
  BitSet bound = 0;
  for (int slot = 0; slot < std::ssize(code); ++slot)
    bound |= bindings[slot] != nullptr ? bit(slot) : 0;
  const TileProgram program(code, bound);

  std::array<const Tensor*, Loop::max_operands> tensors{&out};
  std::size_t count = 1;
  for_each_bit(program.loads(), [&](int slot) { tensors[count++] = bindings[slot]; });
  const std::span operands(tensors.data(), count);
  const std::int64_t tile_size = tile_size_for(program, operands);
  const Loop loop(operands, Loop::Order::memory, tile_size);

  const int size_shift = std::countr_zero(static_cast<unsigned>(size_of(out.dtype())));
  const auto body = [&](std::int64_t index, std::int64_t end) {
    TileRunner runner(program, tile_size);
    for (; index < end; ++index) {
      const Loop::Tile tile = loop.tile(index);
      runner.run(tile, (tile.planes[0].data - out.data()) >> size_shift);
    }
  };
  parallel_for(loop.tile_count(), out.size() * program.cycles_per_element(), body);
}

/// The axes of `out` along which each instruction's result can change.
std::array<BitSet, max_slots> varying_axes(Code code, const Bindings& bindings, const Tensor& out) {
  std::array<BitSet, max_slots> axes;
  for (std::size_t slot = 0; slot < code.size(); ++slot) {
    axes[slot] = code[slot].rounding == Rounding::stochastic ? ~BitSet{0} : 0;
    if (const Tensor* tensor = bindings[slot]) {
      for (int axis = 0; axis < tensor->rank(); ++axis) {
        const bool varies = tensor->shape()[axis] > 1 && tensor->strides()[axis] != 0;
        if (varies) axes[slot] |= bit(axis + out.rank() - tensor->rank());
      }
    } else {
      for (const int operand : code[slot].operands()) axes[slot] |= axes[operand];
    }
  }
  return axes;
}

/// First computes, at their own smaller shape, the parts that broadcasting would repeat: the square
/// root of a norm is taken once a row, though it is fused with the product of the whole row.
void evaluate(Code code, Bindings bindings, const Tensor& out) {
  constexpr std::int64_t least_worth_hoisting = 512;
  constexpr std::size_t max_hoisted = Loop::max_operands - 1 - Program::max_inputs;
  std::list<Tensor> hoisted;
  if (out.size() >= least_worth_hoisting) {
    const Bindings inputs = bindings;
    const auto axes = varying_axes(code, inputs, out);
    const int result = static_cast<int>(code.size()) - 1;
    BitSet needed = bit(result);
    for (int slot = result; slot >= 0 && hoisted.size() < max_hoisted; --slot) {
      if ((needed & bit(slot)) == 0 || code[slot].arity == 0) continue;
      if (axes[slot] == axes[result]) {
        for (const int operand : code[slot].operands()) needed |= bit(operand);
        continue;
      }
      Dims shape = out.shape();
      for_each_bit(~axes[slot] & (bit(out.rank()) - 1), [&](int axis) { shape[axis] = 1; });
      bindings[slot] = &hoisted.emplace_back(Tensor::empty(code[slot].dtype, shape));
      evaluate(code.first(slot + 1), inputs, hoisted.back());
    }
  }
  run_in_tiles(code, bindings, out);
}

void elementwise(const primitive::Elementwise& work) {
  const FastCode fast(work.program, work.out.size());
  const Code code = fast.code();
  Bindings bindings;
  for (std::size_t slot = 0; slot < code.size(); ++slot) {
    bindings[slot] = code[slot].op == Op::input ? work.inputs[code[slot].immediate] : nullptr;
  }
  evaluate(code, bindings, work.out);
}

bool is_one_small_step(const primitive::Elementwise& work) {
  const Code code = work.program.code();
  return code.back().arity > 0 && work.out.size() * cost(code.back()) < least_parallel_cycles &&
         std::all_of(
             code.begin(), code.end() - 1,
             [](const Instruction& step) { return step.op == Op::input; }) &&
         work.out.is_contiguous() &&
         std::ranges::all_of(work.inputs, [&](const Tensor* x) { return is_like(*x, work.out); });
}

void one_step(const primitive::Elementwise& work) {
  const Code code = work.program.code();
  const Instruction& step = code.back();
  kernel_of(code, step)(call_of(step, work.out.data(), work.out.size(), [&](int slot) {
    return work.inputs[code[slot].immediate]->data();
  }));
}

}  // namespace

void add_elementwise_kernels(Backend& backend) {
  backend.add<primitive::Elementwise>({"elementwise.step",
                                       "one instruction on small plain arrays needs no tiles",
                                       one_step, 1, is_one_small_step});
  backend.add<primitive::Elementwise>(
      {"elementwise.tiled", "runs any program on vectors, a tile at a time", elementwise});
}

}  // namespace anybf16::cpu
