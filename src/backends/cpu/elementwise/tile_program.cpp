#include "backends/cpu/elementwise/tile_program.hpp"

#include "backends/cpu/movement/copy.hpp"
#include "core/shapes.hpp"

namespace anybf16::cpu {
namespace {

/// Whether the elements of `plane` form an array.
bool is_dense(const Plane& plane, const Loop::Tile& tile, int size) {
  return plane.column_stride == size && (tile.rows == 1 || plane.row_stride == tile.columns * size);
}

/// So that arrays of every type start on a cache line.
constexpr std::int64_t array_multiple = 64;

}  // namespace

double cost(const Instruction& step) {
  if (step.arity == 0) return 0;
  if (step.op >= Op::pow && step.op <= Op::hypot) return 3;
  if (size_of(step.dtype) == 8) return 1;
  return step.op == Op::look_up || is_costly_unary(step.op) ? 0.7 : 0.2;
}

TileProgram::TileProgram(Code code, BitSet in_memory)
    : code_(code), result_(static_cast<int>(code.size()) - 1) {
  BitSet needed = bit(result_);
  for (int slot = result_; slot >= 0; --slot) {
    if ((needed & bit(slot)) == 0) continue;
    const Instruction& step = code[slot];
    offsets_[slot] = bytes_per_element_;
    bytes_per_element_ += size_of(step.dtype);
    if ((in_memory & bit(slot)) != 0) {
      loads_ |= bit(slot);
    } else if (step.op == Op::constant) {
      constants_ |= bit(slot);
    } else {
      steps_ |= bit(slot);
      for (const int operand : step.operands()) needed |= bit(operand);
      kernels_[slot] = kernel_of(code, step);
      cycles_per_element_ += cost(step);
    }
  }
}

TileRunner::TileRunner(const TileProgram& program, std::int64_t most_elements)
    : program_(program),
      array_length_(round_up(most_elements, array_multiple)),
      scratch_{array_length_ * program.bytes_per_element_} {
  for_each_bit(program.steps_ | program.constants_,
               [&](int slot) { values_[slot] = array_of(slot); });
  for_each_bit(program.constants_, [&](int slot) {
    std::uint64_t bits = program.code_[slot].immediate;
    const int size = size_of(program.code_[slot].dtype);
    copy_plane(size, {reinterpret_cast<std::byte*>(&bits), 0, 0}, {values_[slot], 0, size}, 1,
               most_elements);
  });
}

inline std::byte* TileRunner::load(int slot, int operand, const Loop::Tile& tile) {
  const Plane& plane = tile.planes[operand];
  const int size = size_of(program_.code_[slot].dtype);
  if (is_dense(plane, tile, size)) return plane.data;
  Staged& staged = staged_[operand];
  if (staged.source != plane.data || staged.columns != tile.columns || staged.rows < tile.rows) {
    staged = {plane.data, tile.rows, tile.columns};
    copy_plane(size, plane, {array_of(slot), tile.columns * size, size}, tile.rows, tile.columns);
  }
  return array_of(slot);
}

void TileRunner::run(const Loop::Tile& tile, std::uint64_t first_index) {
  int operand = 1;
  for_each_bit(program_.loads_, [&](int slot) { values_[slot] = load(slot, operand++, tile); });

  const int result = program_.result_;
  const Plane& target = tile.planes[0];
  const int size = size_of(program_.code_[result].dtype);
  if ((program_.steps_ & bit(result)) != 0)
    values_[result] = is_dense(target, tile, size) ? target.data : array_of(result);

  for_each_bit(program_.steps_, [&](int slot) {
    ElementCall call = call_of(program_.code_[slot], values_[slot], tile.rows * tile.columns,
                               [&](int from) { return values_[from]; });
    call.first_index = first_index;
    program_.kernels_[slot](call);
  });
  if (values_[result] != target.data)
    copy_plane(size, {values_[result], tile.columns * size, size}, target, tile.rows, tile.columns);
}

}  // namespace anybf16::cpu
