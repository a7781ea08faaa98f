// Products with weights of 4 or 8 bits.
#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"
#include "core/primitives.hpp"
#include "ops/epilogue.hpp"

namespace anybf16::ops {

using primitive::Quantization;

// Each of these puts one operand of `quantized_matmul` in its layout, with the bits unchanged.

/// From bytes whose first axis is the columns, with the first weight in the low bits.
Tensor arrange_quantized_weights(const Tensor& weights, const Quantization& how);

/// From [columns, blocks]: scales, or zero points. Zero points of type u8 are packed like weights.
Tensor arrange_block_values(const Tensor& values, const Quantization& how);

/// The operands of `quantized_matmul`, in its layout.
struct Quantized {
  Quantization how;
  Tensor weights;
  Tensor scales;
  Tensor zeros;
};

/// `matrix` in `bits` bits, on the CPU. `input_sizes` is optional: the usual magnitude of what each
/// row is multiplied by. The rows with large ones are then kept more exactly.
Quantized quantize(const Tensor& matrix, int bits, const Tensor& input_sizes);

/// a @ ((weights - zeros) * scales) + bias, and then `epilogue`. `zeros` and `bias` are optional.
Tensor quantized_matmul(const Tensor& a, const Tensor& weights, const Tensor& scales,
                        const Tensor& zeros, const Tensor& bias, const Quantization& how,
                        const Epilogue& epilogue = {});

}  // namespace anybf16::ops
