// Between real numbers and the integer levels that stand for them.
#pragma once

#include "base/check.hpp"
#include "core/program.hpp"

namespace anybf16::onnx_import {

/// In f32.
inline Expr dequantized(Expr level, Expr scale, Expr zero) {
  return (cast(level, DType::f32) - cast(zero, DType::f32)) * cast(scale, DType::f32);
}

/// The nearest level to the f32 `steps` from the zero point.
inline Expr quantized(Expr steps, Expr zero, DType dtype, bool has_4_bits = false) {
  require(is_integer(dtype) && size_of(dtype) <= 2, "cannot quantise to {}", dtype);
  const Expr level = rint(steps) + cast(zero, DType::f32);
  if (!has_4_bits) return cast(level, dtype);  // That saturates.
  const double least = is_unsigned(dtype) ? 0 : -8;
  return cast(minimum(maximum(level, least), least + 15), dtype);
}

}  // namespace anybf16::onnx_import
