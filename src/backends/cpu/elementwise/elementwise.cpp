// Runs an elementwise program one cache-sized tile at a time. Every value of the tile is an array
// of its own type, so a fused program calls the same kernels as its parts would, and gives the same
// bits.
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <list>
#include <vector>

#include "backends/cpu/elementwise/element_kernels.hpp"
#include "backends/cpu/elementwise/tables.hpp"
#include "backends/cpu/kernels.hpp"
#include "backends/cpu/movement/copy.hpp"
#include "backends/cpu/runtime/loop.hpp"
#include "backends/cpu/runtime/threads.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

constexpr int max_slots = Program::max_instructions;

/// For each instruction, the tensor that holds its result already, or null.
using Bindings = std::array<const Tensor*, max_slots>;
using Code = std::span<const Instruction>;

/// A set of instructions, or of axes.
using BitSet = std::uint64_t;
constexpr BitSet bit(std::int64_t index) { return BitSet{1} << index; }

template <class F>
void for_each_bit(BitSet set, const F& f) {
  for (; set != 0; set &= set - 1) f(std::countr_zero(set));
}

/// A rough figure in cycles for each element, to decide on threads and tables.
double cost(const Instruction& step) {
  if (step.arity == 0) return 0;
  if (step.op >= Op::pow && step.op <= Op::hypot) return 3;
  if (size_of(step.dtype) == 8) return 1;
  return step.op == Op::look_up || is_costly_unary(step.op) ? 0.7 : 0.2;
}

/// Whether the elements of `plane` form an array.
bool is_dense(const Plane& plane, const Loop::Tile& tile, int size) {
  return plane.column_stride == size && (tile.rows == 1 || plane.row_stride == tile.columns * size);
}

/// Whether `x` is an array with an element for each of `out`.
bool is_like(const Tensor& x, const Tensor& out) {
  return x.size() == out.size() && x.is_contiguous();
}

ElementKernel kernel_of(Code code, const Instruction& step) {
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

/// The instructions that lead from the bound ones to the last one.
class Evaluation {
 public:
  Evaluation(Code code, const Bindings& bindings, const Tensor& out)
      : code_(code), result_(static_cast<int>(code.size()) - 1), out_(out) {
    std::array<const Tensor*, Loop::max_operands> operands{&out};
    std::size_t operand_count = 1;
    BitSet needed = bit(result_);
    for (int slot = result_; slot >= 0; --slot) {
      if ((needed & bit(slot)) == 0) continue;
      const Instruction& step = code[slot];
      offsets_[slot] = bytes_per_element_;
      bytes_per_element_ += size_of(step.dtype);
      if (bindings[slot] != nullptr) {
        loads_ |= bit(slot);
        operand_of_[slot] = static_cast<int>(operand_count);
        operands[operand_count++] = bindings[slot];
      } else if (step.op == Op::constant) {
        constants_ |= bit(slot);
      } else {
        steps_ |= bit(slot);
        for (const int operand : step.operands()) needed |= bit(operand);
        kernels_[slot] = kernel_of(code, step);
        cycles_per_element_ += cost(step);
      }
    }
    // All the arrays of a tile fit the L1 cache together, unless there are none but the operands.
    const auto is_plain = [&](const Tensor* x) { return is_like(*x, out); };
    const bool direct = steps_ == bit(result_) && constants_ == 0 && out.size() > 4096 &&
                        std::all_of(operands.begin(), operands.begin() + operand_count, is_plain);
    const std::int64_t tile_bytes = direct ? 128 << 10 : 24 << 10;
    tile_size_ = std::clamp<std::int64_t>(tile_bytes / bytes_per_element_ / 64 * 64, 256,
                                          round_up(out.size(), 256));
    loop_.emplace(std::span(operands.data(), operand_count), Loop::Order::memory, tile_size_);
  }

  void run() const {
    parallel_for(loop_->tile_count(), out_.size() * cycles_per_element_,
                 [this](std::int64_t begin, std::int64_t end) { run_tiles(begin, end); });
  }

 private:
  void run_tiles(std::int64_t begin, std::int64_t end) const {
    const Scratch scratch{tile_size_ * bytes_per_element_};
    std::array<std::byte*, max_slots> values;
    // What each load's own array holds. Most broadcast operands are the same for every tile.
    struct Staged {
      const std::byte* source = nullptr;
      std::int64_t rows = 0;
      std::int64_t columns = 0;
      bool operator==(const Staged&) const = default;
    };
    std::array<Staged, Loop::max_operands> staged;
    const auto array_of = [&](int slot) { return scratch.region(0) + offsets_[slot] * tile_size_; };

    for_each_bit(steps_ | constants_, [&](int slot) { values[slot] = array_of(slot); });
    for_each_bit(constants_, [&](int slot) {
      std::uint64_t bits = code_[slot].immediate;
      const int size = size_of(code_[slot].dtype);
      copy_plane(size, {reinterpret_cast<std::byte*>(&bits), 0, 0}, {values[slot], 0, size}, 1,
                 std::min(tile_size_, out_.size()));
    });

    for (std::int64_t index = begin; index < end; ++index) {
      const Loop::Tile tile = loop_->tile(index);
      for_each_bit(loads_, [&](int slot) {
        const Plane& plane = tile.planes[operand_of_[slot]];
        const int size = size_of(code_[slot].dtype);
        const bool in_place = is_dense(plane, tile, size);
        values[slot] = in_place ? plane.data : array_of(slot);
        const Staged wanted{plane.data, tile.rows, tile.columns};
        if (in_place || std::exchange(staged[operand_of_[slot]], wanted) == wanted) return;
        copy_plane(size, plane, {values[slot], tile.columns * size, size}, tile.rows, tile.columns);
      });

      const Plane& target = tile.planes[0];
      const int size = size_of(out_.dtype());
      if ((steps_ & bit(result_)) != 0) {
        values[result_] = is_dense(target, tile, size) ? target.data : array_of(result_);
      }
      for_each_bit(steps_, [&](int slot) {
        const Instruction& step = code_[slot];
        ElementCall call = call_of(step, values[slot], tile.rows * tile.columns,
                                   [&](int from) { return values[from]; });
        if (step.rounding == Rounding::stochastic) {
          call.first_index = (target.data - out_.data()) / size;
        }
        kernels_[slot](call);
      });
      if (values[result_] != target.data) {
        copy_plane(size, {values[result_], tile.columns * size, size}, target, tile.rows,
                   tile.columns);
      }
    }
  }

  Code code_;
  int result_;
  const Tensor& out_;
  BitSet loads_ = 0;
  BitSet constants_ = 0;
  BitSet steps_ = 0;
  std::array<ElementKernel, max_slots> kernels_;
  std::array<int, max_slots> operand_of_;
  std::array<int, max_slots> offsets_;
  int bytes_per_element_ = 0;
  double cycles_per_element_ = 0;
  std::int64_t tile_size_;
  std::optional<Loop> loop_;
};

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
  Evaluation(code, bindings, out).run();
}

/// Makes one instruction of each fma(bf16, f32, f32) that is rounded to bf16, as in a norm's scale
/// and shift. Its operands are the factor, the bf16 and the addend. The bits stay the same.
void join_affine_steps(std::span<Instruction> code) {
  for (Instruction& step : code) {
    if (step.op != Op::cast || step.dtype != DType::bf16 || step.rounding != Rounding::nearest_even)
      continue;
    const Instruction& sum = code[step.slots[0]];
    if (sum.op != Op::fma || sum.dtype != DType::f32) continue;
    const Instruction& widened = code[sum.slots[0]];
    if (widened.op != Op::cast || code[widened.slots[0]].dtype != DType::bf16) continue;
    step = {.op = Op::fma, .arity = 3, .slots = {sum.slots[1], widened.slots[0], sum.slots[2]}};
  }
}

void elementwise(const primitive::Elementwise& work) {
  Code code = work.program.code();
  std::vector<Instruction> joined;
  if (std::ranges::find(code, Op::fma, &Instruction::op) != code.end()) {
    joined.assign(code.begin(), code.end());
    join_affine_steps(joined);
    code = joined;
  }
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

bool is_worth_a_table(const primitive::Elementwise& work) {
  if (work.out.size() < 256 || work.inputs.size() != 1 || work.inputs[0]->dtype() != DType::bf16 ||
      work.out.dtype() != DType::bf16) {
    return false;
  }
  double cycles = 0;
  for (const Instruction& step : work.program.code()) {
    if (step.rounding == Rounding::stochastic) return false;
    cycles += cost(step);
  }
  return cycles > 0.8;
}

void by_table(const primitive::Elementwise& work) {
  const auto table = find_table(work.program, work.out.size(), [&](const Tensor& values) {
    elementwise({work.program, std::array{&values}, values});
  });
  if (table == nullptr) return elementwise(work);
  const auto look_up = [&](Expr x) {
    return x.program->append(
        {.op = Op::look_up, .immediate = reinterpret_cast<std::uintptr_t>(table->data())}, {x});
  };
  elementwise({make_program(look_up, DType::bf16), work.inputs, work.out});
}

}  // namespace

void add_elementwise_kernels(Backend& backend) {
  backend.add<primitive::Elementwise>(
      {"elementwise.table", "a costly function of one bf16 becomes a table once it is in heavy use",
       by_table, 2, is_worth_a_table});
  backend.add<primitive::Elementwise>({"elementwise.step",
                                       "one instruction on small plain arrays needs no tiles",
                                       one_step, 1, is_one_small_step});
  backend.add<primitive::Elementwise>(
      {"elementwise.tiled", "runs any program on vectors, a tile at a time", elementwise});
}

}  // namespace anybf16::cpu
