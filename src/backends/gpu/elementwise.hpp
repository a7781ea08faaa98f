#pragma once

#include <array>

#include "backends/gpu/launch.hpp"

namespace anybf16::gpu {

/// to = from, on the current device.
void copy(const Tensor& from, const Tensor& to);

/// out = formula(inputs...), on the current device.
template <class Formula, class... Tensors>
void map_into(const Tensor& out, const Formula& formula, const Tensors&... inputs) {
  Gpu::current().launch(primitive::Elementwise{make_program(formula, inputs.dtype()...),
                                               std::array{&inputs...}, out});
}

/// Whether the current device has the arithmetic for it.
bool can_run(const primitive::Epilogue& epilogue);

/// Gives a kernel the macros and the arguments of kernels/epilogue.cl. With no `epilogue`, the
/// kernel's result is only rounded to `out_type`.
void add_epilogue(Launch& launch, const primitive::Epilogue* epilogue, DType out_type);

/// One number in main memory.
Tensor scalar(double value, DType dtype);

/// The unsigned type of the same size. Kernels that only move elements are compiled for these
/// alone.
DType bits_type(DType dtype);

}  // namespace anybf16::gpu
