#include "backends/cpu/elementwise/epilogue.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace anybf16::cpu {
namespace {

/// Rows go through the program together while their arrays fit the L1 cache.
constexpr std::int64_t elements_at_once = 2048;

BitSet inputs_of(Code code) {
  BitSet inputs = 0;
  for (int slot = 0; slot < std::ssize(code); ++slot)
    inputs |= code[slot].op == Op::input ? bit(slot) : 0;
  return inputs;
}

Plane plane_at(const Tensor& x, std::span<const std::int64_t> corner) {
  const int size = size_of(x.dtype());
  const std::int64_t offset =
      std::inner_product(corner.begin(), corner.end(), x.strides().begin(), std::int64_t{0});
  return {x.data() + offset * size, x.stride(-2) * size, x.stride(-1) * size};
}

}  // namespace

Epilogue::Epilogue(const primitive::Epilogue& work, std::int64_t count)
    : operands_(work.operands),
      input_type_(work.program.code()[work.program.input_slot(0)].dtype),
      code_(work.program, count),
      program_(code_.code(), inputs_of(code_.code())) {}

EpilogueRunner::EpilogueRunner(const Epilogue& epilogue, std::int64_t rows, std::int64_t columns)
    : epilogue_(epilogue),
      most_elements_(std::clamp(elements_at_once, columns, rows * columns)),
      input_{rows * columns * size_of(epilogue.input_type_)},
      runner_(epilogue.program_, most_elements_) {}

void EpilogueRunner::run(std::span<const std::int64_t> corner, std::int64_t rows,
                         std::int64_t columns, const Plane& target) {
  const int size = size_of(epilogue_.input_type_);
  Loop::Tile tile;
  tile.columns = columns;
  tile.planes[0] = target;
  std::size_t planes = 1;
  for_each_bit(epilogue_.program_.loads(), [&](int slot) {
    const std::uint64_t position = epilogue_.code_.code()[slot].immediate;
    tile.planes[planes++] = position == 0 ? Plane{input(), columns * size, size}
                                          : plane_at(epilogue_.operands_[position - 1], corner);
  });
  for (const std::int64_t step = most_elements_ / columns; rows > 0; rows -= tile.rows) {
    tile.rows = std::min(step, rows);
    runner_.run(tile);
    for (Plane& plane : std::span(tile.planes, planes)) plane.data += tile.rows * plane.row_stride;
  }
}

}  // namespace anybf16::cpu
