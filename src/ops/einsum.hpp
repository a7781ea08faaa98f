#pragma once

#include <span>
#include <string_view>

#include "anybf16/tensor.hpp"

namespace anybf16::ops {

/// As NumPy's einsum. Operands are contracted in a cheap order, and the result is rounded once.
Tensor einsum(std::string_view equation, std::span<const Tensor* const> operands);

}  // namespace anybf16::ops
