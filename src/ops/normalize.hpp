#pragma once

#include <cstdint>

#include "anybf16/tensor.hpp"
#include "core/primitives.hpp"
#include "ops/epilogue.hpp"

namespace anybf16::ops {

using SoftmaxForm = primitive::Softmax::Form;

Tensor softmax(const Tensor& x, std::int64_t axis, SoftmaxForm form = SoftmaxForm::plain);

struct NormOptions {
  std::int64_t axis;  ///< This axis and all later ones are normalised together.
  double epsilon;
  bool centre;  ///< False for the RMS norm.
  DType dtype;  ///< Of the result.
  bool statistics = false;
};

struct Normalized {
  Tensor values;
  // With `statistics`, in the accumulator type, and with the normalised axes kept.
  Tensor mean;
  Tensor inverse_deviation;
};

/// `scale` and `bias` are optional, and broadcast to `x`.
Normalized normalize(const Tensor& x, const Tensor& scale, const Tensor& bias,
                     const NormOptions& options, const Epilogue& epilogue = {});

}  // namespace anybf16::ops
