#include "ops/epilogue.hpp"

#include <algorithm>
#include <array>

#include "core/element.hpp"
#include "ops/elementwise.hpp"

namespace anybf16::ops {

Tensor Epilogue::apply(Tensor x) const {
  if (program == nullptr) return x;
  std::array<const Tensor*, Program::max_inputs> inputs{&x};
  std::ranges::copy(operands, inputs.begin() + 1);
  return evaluate(*program, {inputs.data(), 1 + operands.size()});
}

bool Epilogue::keeps(const Dims& shape) const {
  return std::ranges::all_of(operands, [&](const Tensor* x) {
    return x->rank() <= shape.size() &&
           std::ranges::equal(x->shape(), shape.from(shape.size() - x->rank()),
                              [](auto own, auto extent) { return own == 1 || own == extent; });
  });
}

Fusion::Fusion(const Epilogue& epilogue, DType dtype, const Dims& shape, int column_axis,
               bool channels_last)
    : epilogue_(epilogue) {
  // On the CPU, a smaller result is still in the L1 cache when a pass of its own starts, and that
  // starts sooner.
  const std::int64_t least_elements = current_backend().memory() != nullptr ? 1 : 4096;
  if (epilogue.program == nullptr || element_count(shape) < least_elements ||
      accumulator_type(dtype) != DType::f32 || !epilogue.keeps(shape) ||
      !current_backend().has_kernel<primitive::Fused<primitive::Matmul>>())
    return;

  Dims moved = shape;
  if (channels_last) {
    moved.erase(1);
    moved.push_back(shape[1]);
  }
  const Dims matrix{element_count(moved.first(column_axis)),
                    element_count(moved.from(column_axis))};
  operands_.reserve(epilogue.operands.size());
  for (const Tensor* operand : epilogue.operands) {
    const Tensor whole = operand->broadcast_to(shape);
    const auto view = (channels_last ? whole.move_axis(1, -1) : whole).try_reshape(matrix);
    if (!view || (view->stride(1) != 0 && view->stride(1) != 1)) return;
    operands_.push_back(*view);
  }
  out_ = allocate(epilogue.program->dtype(), moved);
}

}  // namespace anybf16::ops
