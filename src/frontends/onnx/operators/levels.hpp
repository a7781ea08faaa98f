// Between real numbers and the integer levels that stand for them.
#pragma once

#include <cmath>

#include "base/check.hpp"
#include "core/program.hpp"

namespace anybf16::onnx_import {

/// In f32.
inline Expr dequantized(Expr level, Expr scale, Expr zero) {
  return (cast(level, DType::f32) - cast(zero, DType::f32)) * cast(scale, DType::f32);
}

/// The nearest level of `bits` bits to the f32 `steps` from the zero point.
inline Expr quantized(Expr steps, Expr zero, DType dtype, int bits = 8) {
  require(is_integer(dtype) && size_of(dtype) <= 2, "cannot quantise to {}", dtype);
  const double least = is_unsigned(dtype) ? 0 : -std::ldexp(1.0, bits - 1);
  const double most = least + std::ldexp(1.0, bits) - 1;
  return cast(fmin(fmax(rint(steps) + cast(zero, DType::f32), least), most), dtype);
}

}  // namespace anybf16::onnx_import
